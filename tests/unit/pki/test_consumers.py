"""A rotation waits for every consumer, and what it cannot see must be vouched for by name."""

from datetime import timedelta

import pytest

from certshift.cluster.leases import FIELD_MANAGER, ClientPod
from certshift.pki.model import IssuerSpec
from tests.support.fake_pki import FILES, FakePki, advised_vouch
from tests.support.fake_valkey import OLDER, RELOADING, FakeValkey

LEASE = ("Lease", "prod", "operator")


def running():
    fake = FakePki()
    fake.up()
    fake.watched = True
    return fake


def add_stranger(fake):
    spec = {"secretName": "site", "issuerRef": {"kind": "ClusterIssuer", "name": "internal"}}
    spec |= {"privateKey": {"rotationPolicy": "Always"}, "secretTemplate": {}}
    fake.put("cert-manager.io/v1", "Certificate", "web", "site", {"generation": 1}, spec=spec)
    fake._cert_manager()


@pytest.mark.parametrize("image", [RELOADING, OLDER])
def test_valkeys_clients_hold_the_first_phase(image):
    fake = FakeValkey(image=image)
    fake.up(issuer={"generation": 1}, bridgeRoots=True)
    trusted = fake.nodes[0].roots
    fake.want(issuer={"generation": 2}, vouched=False)
    assert "clients of ValkeyCluster prod/cache" in fake.step()[0].preview
    fake.settle()
    assert (fake.issuer.step.reason, fake.issuer.details["phase"]) == ("ClientsUnseen", "widen")
    assert all(fake._trusts(trusted, node.chain) for node in fake.nodes.values())
    fake.up(issuer={"generation": 2})
    assert fake.issuer.step.reason == "Ready"


def test_a_vouch_counts_for_one_name_and_one_root():
    fake = running()
    add_stranger(fake)
    abandoned = advised_vouch(fake.up(generation=2)[0].step.fix)
    assert fake.up(generation=1)[0].step.reason == "Ready"
    hold = fake.up(abandoned, generation=2)[0].step
    vouch = advised_vouch(hold.fix)
    assert (hold.reason, list(vouch)) == ("UnknownConsumers", ["certificate/web/site"])
    assert fake.up({"certificate/web/other": vouch["certificate/web/site"]}, generation=2)[0].step == hold
    issuer = fake.up(vouch, generation=2)[0]
    assert fake.files("web", "site")["ca.crt"].decode() == issuer.details["trustBundle"]
    assert fake.up(vouch, generation=3)[0].step.reason == "UnknownConsumers"


def test_a_vouch_for_nothing_that_could_hold_is_refused():
    with pytest.raises(ValueError, match="nothing that a rotation waits for"):
        IssuerSpec.model_validate({"privateCA": {}, "vouchFor": {"cache": "root-2-ab"}})


def test_preview_and_the_first_run_name_every_blocker():
    fake = running()
    fake.reachable = fake.reporting = False
    del fake.objects[LEASE]
    add_stranger(fake)
    fake.want(generation=2)
    preview, hold = fake._rounds._loop.preview()[0].preview, fake.settle()[0].step
    for words in (preview, hold.message):
        assert [each for each in ("probe.statusOnly", "client.reloadTime", "web/site") if each not in words] == []


class TwoStacks(FakePki):
    """One stack owns the CA, and another has the cluster."""

    def owner(self, vouch=None, **ca):
        self.begin({"issuers": {"internal": {"privateCA": ca, "vouchFor": vouch}}}, stack="platform")
        return self.settle()[0]

    def user(self):
        issuers = {"internal": {"existing": {"name": "internal"}}}
        self.begin({"issuers": issuers, "clusters": {"orders": self.entry}}, stack="shop")
        return self.settle()[0]


@pytest.mark.parametrize("others", ["hold", "reissue", "ignore"])
@pytest.mark.parametrize("may_read_keys", [True, False])
def test_two_stacks_take_a_rotation_in_turns(others, may_read_keys, monkeypatch):
    fake, seen = TwoStacks(server={"reloadTime": "10s"}), []

    def user():
        with monkeypatch.context() as patch:
            if not may_read_keys:
                patch.setattr(
                    "tests.support.snapshot.Snapshot.can_list", lambda _, __, at=None, ___=None: at != "cert-manager"
                )
            return fake.user()

    fake.owner()
    user()
    fake.watched = True
    for _ in range(4):
        owner = fake.owner(generation=2, otherCertificates=others)
        seen.append((owner.step.reason, owner.details["phase"], user().step.reason))
    behind = [("OtherStackBehind", phase, "Following") for phase in ("widen", "move", "narrow")]
    assert seen == [*behind, ("Ready", "stable", "Ready")]
    assert len(fake.loaded["client", "roots"]) == 1


def test_a_stack_that_never_runs_can_be_vouched_for():
    fake = TwoStacks()
    fake.owner()
    fake.user()
    vouch = advised_vouch(fake.owner(generation=2).step.fix)
    assert (list(vouch), fake.owner(vouch, generation=2).step.reason) == (["stack/shop"], "Ready")


def cut_off(fake):
    """A second resolver loses the API server, and keeps what it has loaded."""
    lease = fake.objects[LEASE]
    annotations = (
        lease["metadata"]["annotations"] | ClientPod(namespace="ops", name="operator-1", uid="u").annotations()
    )
    metadata = {"labels": lease["metadata"]["labels"], "annotations": annotations}
    fake.put(lease["apiVersion"], "Lease", "prod", "second", metadata, spec=lease["spec"])
    fake.put("v1", "Pod", "ops", "operator-1", {"uid": "u"})
    fake.now += timedelta(hours=2)


@pytest.mark.parametrize("end", ["deleted", "replaced", "evicted", "restarted", "vouched"])
def test_a_lease_that_was_not_given_up_holds_until_its_pod_is_gone(end):
    fake = running()
    cut_off(fake)
    issuer = fake.up(generation=2)[0]
    assert (issuer.step.reason, issuer.details["phase"]) == ("ClientSilent", "widen")
    pod = fake.objects.pop(("Pod", "ops", "operator-1"))
    restarted = {"containerStatuses": [{"state": {"running": {"startedAt": fake.now.isoformat()}}}]}
    status = {"replaced": {}, "evicted": {"phase": "Failed"}, "restarted": restarted, "vouched": {}}
    if end in status:
        fake.put("v1", "Pod", "ops", "operator-1", {} if end == "replaced" else pod["metadata"], status=status[end])
    assert fake.up(advised_vouch(issuer.step.fix) if end == "vouched" else None, generation=2)[0].step.reason == "Ready"


def test_leases_that_may_not_be_listed_hold_whatever_time_is_given(monkeypatch):
    fake = running()
    fake.entry["client"] = {"reloadTime": "0s"}
    monkeypatch.setattr("tests.support.snapshot.Snapshot.can_list", lambda _, kind, *__: kind.name != "Lease")
    issuer = fake.up(generation=2)[0]
    assert (issuer.step.reason, "on leases" in issuer.step.fix) == ("ClientsUnseen", True)


def test_a_resolver_whose_clock_lags_is_waited_for():
    fake = running()
    cut_off(fake)
    written = [{"manager": FIELD_MANAGER, "time": fake.now.isoformat()}]
    fake.objects["Lease", "prod", "second"]["metadata"]["managedFields"] = written
    fake.want(generation=2)
    for _ in range(30):
        for file in FILES:
            fake.load(*file)
        issuer = fake.step()[0]
    assert (issuer.step.reason, "Lease prod/second" in issuer.step.message) == ("ConsumerPending", True)
