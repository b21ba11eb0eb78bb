from datetime import timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from certshift.errors import InputError
from certshift.etcd.planner import converge
from certshift.etcd.rules import unreadable_ca
from certshift.etcd.subject import needs
from certshift.kube.objects import encode_data, secret_value
from certshift.planning import READ, Done, Hold
from certshift.probes.etcd import Answer, NewClientPair
from certshift.stack.load import build_stack
from certshift_lab.stand_ins.etcd_pki import SERVER, issue, make_ca
from tests.support.etcd import CA, CLIENT, START, FakeCluster, client_data

OTHER = make_ca("other", now=START)
PKCS8 = CA.key.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
BROKEN = {
    "expires on 2030-03-31": client_data(89),
    "expired on": client_data(-1),
    "from another CA": client_data(200, OTHER),
    "tls.key is not the key": client_data(200) | {"tls.key": OTHER.data["tls.key"]},
    "not for client authentication": issue(CA, "x", usages=(SERVER,), now=START).data,
    "holds no certificate": {"tls.crt": b"nonsense"},
    "does not exist": None,
}


def leaf_of(cluster):
    return x509.load_pem_x509_certificate(secret_value(cluster[CLIENT], "tls.crt"))


@pytest.mark.parametrize("cause", BROKEN)
def test_it_renews_with_no_rollout_and_says_why_in_preview(cause):
    cluster = FakeCluster()
    del cluster.objects[CLIENT]
    if BROKEN[cause]:
        cluster.put_secret(CLIENT, BROKEN[cause])
    assert cause in next(converge(cluster.world())).preview

    report = cluster.up().report()

    leaf = leaf_of(cluster)
    leaf.verify_directly_issued_by(CA.certificate)
    assert (report["state"], report["serial"], report["probed"]) == ("ready", f"{leaf.serial_number:x}", True)
    assert report["notAfter"].startswith("2031-01-01")
    assert cluster.up().report() == report
    [write] = cluster.secret_writes
    if BROKEN[cause]:
        assert {key: sorted(value) for key, value in write.changes.items()} == {"data": ["tls.crt", "tls.key"]}
    else:
        assert write.obj["type"] == "cluster.x-k8s.io/secret"
        assert write.obj["metadata"]["labels"] == {"cluster.x-k8s.io/cluster-name": "edge"}


@pytest.mark.parametrize(("entry", "writes"), [({}, 0), ({"renewBefore": "92d"}, 1)])
def test_renew_before_sets_the_line(entry, writes):
    cluster = FakeCluster(91, **entry)
    cluster.up()
    assert len(cluster.secret_writes) == writes


def test_a_certificate_ends_with_its_ca_and_is_then_not_renewed_again():
    ca = make_ca(days_left=40, now=START)
    cluster = FakeCluster(10, ca=ca)
    cluster.up()
    decision = cluster.up()
    assert leaf_of(cluster).not_valid_after_utc == ca.certificate.not_valid_after_utc
    assert len(cluster.secret_writes) == 1
    assert "CA in Secret clusters/edge-managed-etcd expires on 2030-02-10" in decision.warnings[0]


def without(*names):
    return lambda cluster: [cluster.objects.pop(name) for name in names]


def with_ca(data):
    return lambda cluster: cluster.put_secret("edge-managed-etcd", data)


def second_control_plane(cluster):
    cluster.put(cluster["plane"]["apiVersion"], "KubeadmControlPlane", "twin", spec=cluster["plane"]["spec"])


def rival_certificate(cluster):
    cluster.put("cert-manager.io/v1", "Certificate", "rival", spec={"secretName": CLIENT})


@pytest.mark.parametrize(
    ("damage", "reason", "words"),
    [
        (with_ca({"tls.crt": CA.data["tls.crt"]}), "CAKeyMissing", "has no tls.key"),
        (with_ca(CA.data | {"tls.key": OTHER.data["tls.key"]}), "CAKeyMissing", "not its CA's key"),
        (without("edge-managed-etcd"), "CAKeyMissing", "restore the CA's certificate and key"),
        (without("edge-managed-etcd", "edge-etcd"), "CAMissing", "never makes a new etcd CA"),
        (with_ca({"tls.crt": b""}), "CAInvalid", "no readable certificate"),
        (with_ca(make_ca(days_left=-2, now=START).data), "CAExpired", "expired on 2029-12-30"),
        (with_ca(OTHER.data), "CARotationRefused", "put the original CA back"),
        (without("edge", "plane", "etcd"), "ClusterNotFound", "clusters/edge"),
        (without("plane", "etcd", CLIENT, "edge-managed-etcd"), "NotExternalEtcd", "stacked"),
        (second_control_plane, "Ambiguous", "clusters/twin"),
        (rival_certificate, "ControllerOwnsSecret", "overwrite each other"),
    ],
)
def test_a_hold_names_the_fix_and_writes_nothing(damage, reason, words):
    cluster = FakeCluster(30)
    damage(cluster)
    decision = cluster.up()
    assert isinstance(decision.step, Hold)
    assert (decision.step.reason, decision.critical, cluster.writes) == (reason, False, [])
    assert words in decision.step.message


def test_the_clusters_references_beat_the_label():
    cluster = FakeCluster()
    second_control_plane(cluster)
    cluster["etcd"]["metadata"]["labels"] = {}
    cluster["edge"]["spec"] = {"controlPlaneRef": {"name": "twin"}, "managedExternalEtcdRef": {"name": "etcd"}}
    cluster.roll_etcd("replacing")
    assert cluster.up().step.reason == "EtcdRollingOut"
    assert [write.obj["metadata"]["name"] for write in cluster.writes] == ["twin"]


@pytest.mark.parametrize(
    ("outcome", "probe", "reason", "writes"),
    [
        ("refused", {}, "EtcdRefused", 0),
        ("untrusted", {}, "EtcdNotTrusted", 0),
        ("unreachable", {"required": True}, "EtcdUnreachable", 0),
        ("unreachable", {}, "Current", 1),
        ("refused", {"statusOnly": True}, "Current", 1),
    ],
)
def test_only_a_reply_counts_as_probed(outcome, probe, reason, writes):
    cluster = FakeCluster(30, probe=probe)
    cluster.answer = Answer(outcome)
    decision = cluster.up()
    assert (decision.step.reason, decision.probed, len(cluster.secret_writes)) == (reason, False, writes)


def test_a_plain_cluster_with_its_ca_key_keeps_the_clients_name():
    cluster = FakeCluster()
    without("etcd", "edge-managed-etcd")(cluster)
    cluster.put_secret("edge-etcd", CA.data)
    cluster.put_secret(CLIENT, issue(CA, "root", 5, now=START).data)
    cluster.up()
    assert leaf_of(cluster).subject.rfc4514_string() == "CN=root,O=system:masters"
    assert len(cluster.secret_writes) == 1


@pytest.mark.parametrize(("days_left", "reason"), [(200, "Observed"), (30, "ManagedByEksAnywhere")])
@pytest.mark.parametrize("rolling", [False, True])
def test_eks_anywhere_is_only_observed(days_left, reason, rolling):
    cluster = FakeCluster(days_left, rollControlPlane=True, etcdadm={"infrastructureTemplate": "two"})
    cluster["edge"]["metadata"]["labels"]["cluster.anywhere.eks.amazonaws.com/cluster-name"] = "edge"
    if rolling:
        cluster.roll_etcd("replacing")
    assert (cluster.up().step.reason, cluster.writes) == ("Observed" if rolling else reason, [])
    world = cluster.world()
    assert {need.verbs for need in needs(world.intents[0], world)} == {READ}


def test_a_key_that_etcdadm_cannot_read_still_signs_but_starts_no_rollout():
    cluster = FakeCluster(30)
    with_ca(CA.data | {"tls.key": PKCS8})(cluster)
    decision = cluster.up()
    assert isinstance(decision.step, Done)
    assert "PKCS#8" in decision.warnings[0]
    cluster.entry["etcdadm"] = {"infrastructureTemplate": "two"}
    assert cluster.up().step.reason == "CAUnreadable"


def test_no_result_prints_a_key():
    task = NewClientPair("clusters", "ca", "", "client", (), timedelta(days=1))
    assert repr(task.sign(CA.certificate, CA.data["tls.key"], START)) == "ClientPair()"


def secret(name="edge-managed-etcd", **parts):
    return {"kind": "Secret", "metadata": {"name": name}, **parts}


def certificate(**spec):
    return {"kind": "Certificate", "spec": {"secretName": "edge-managed-etcd", "isCA": True, **spec}}


@pytest.mark.parametrize(
    ("manifest", "fields"),
    [
        (secret(data=encode_data(CA.data)), []),
        (secret(data=encode_data(CA.data | {"tls.key": PKCS8})), ["data.tls.key"]),
        (secret(data=encode_data(CA.data), stringData={"tls.key": PKCS8.decode()}), ["stringData.tls.key"]),
        (secret(data={"tls.key": "!"}), ["data.tls.crt", "data.tls.key"]),
        (secret(data={"tls.crt": object(), "tls.key": object()}), []),
        (secret("other", data={}), []),
        (certificate(), []),
        (certificate(privateKey={"algorithm": "ECDSA"}), ["spec.privateKey.algorithm"]),
        (certificate(privateKey={"encoding": "PKCS8"}, isCA=False), ["spec.privateKey.encoding", "spec.isCA"]),
    ],
)
def test_a_ca_that_etcdadm_cannot_read(manifest, fields):
    assert [fault.field for fault in unreadable_ca(manifest)] == fields


@pytest.mark.parametrize(
    ("key", "entry", "words"),
    [
        ("edge", {"renewBefore": "365d"}, "shorter than duration"),
        ("edge", {"certificate": {"secretName": "x"}}, "only certManager"),
        ("edge", {"probe": {"endpoints": ["http://a:2379"]}}, "plaintext"),
        ("My Edge", {}, "give `cluster`"),
    ],
)
def test_mistakes_in_the_entry(key, entry, words):
    with pytest.raises(InputError, match=words):
        build_stack({"etcd": {key: {"namespace": "clusters", **entry}}}, Path.cwd())
