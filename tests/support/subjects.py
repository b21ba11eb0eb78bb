"""The fake clusters of the operators' subjects behind one face, for what must hold for them all."""

from certshift.planning.targets import merged
from certshift_lab.stand_ins import multigres, temporal
from tests.support.fake_operators import FakeMultigres, FakeTemporal
from tests.support.fake_valkey import FakeValkey

MARKS = {
    "Flux": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}},
    "Argo CD": {"annotations": {"argocd.argoproj.io/tracking-id": "apps:prod/it"}},
    "Helm": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "it"}},
}
CONTROLLED = {"ownerReferences": [{"kind": "Platform", "name": "all", "uid": "x", "controller": True}]}


def plaintext_temporal(metadata=None, **entry):
    fake = FakeTemporal(**{"internode": True, "frontend": True, "allowDisruption": True} | entry)
    fake.start(temporal.cluster_spec(), **metadata or {})
    return fake


def plaintext_multigres(metadata=None, **entry):
    fake = FakeMultigres(**{"allowDisruption": True} | entry)
    fake.start(multigres.cluster_spec(), **metadata or {})
    return fake


def valkey_on_its_own_secret(metadata=None, **options):
    fake = FakeValkey(**options)
    fake.patch({"metadata": metadata or {}})
    return fake


def set_spec(fake, spec):
    """As a tool does that applies the whole of a file."""
    objects, old = fake.objects if isinstance(fake, FakeValkey) else fake.kube.objects, fake.cluster
    if spec != old["spec"]:
        place = old["kind"], "prod", old["metadata"]["name"]
        objects[place] = merged(old, {"metadata": {"generation": old["metadata"]["generation"] + 1}}) | {"spec": spec}


def merge(fake, commit):
    [change] = commit.changes
    assert list(change.changes) == ["spec"]
    set_spec(fake, merged(fake.cluster["spec"], change.changes["spec"]))
