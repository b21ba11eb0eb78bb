import base64
import copy

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.files.mistakes import dotted
from certshift.rules.catalog import RULES, judge, settings_of
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest
from tests.support.manifests import (
    authority,
    certificate,
    certificate_pem,
    gateway,
    grant,
    issuer,
    key_pem,
    listener,
    listener_set,
    multigres,
    obj,
    route,
    secret,
    security_policy,
    temporal,
    valkey,
)

CONFIG = {
    "issuer-not-allowed": {"issuers": ["Issuer/ca", "self", "ClusterIssuer/corp-*"]},
    "domain-not-allowed": {"domains": ["Example.com.", "*.bücher.test", "cluster.local"]},
}
KEY = key_pem()
ON_GATEWAY = {"name": "shared", "namespace": "edge"}
AT_WEB = {"kind": "Gateway", "name": "shared", "sectionName": "web"}
FIRST_REF = "spec.listeners[0].tls.certificateRefs[0]"
OTHER = listener("other", "other.example.com", secret="other")
CORP = {"kind": "ClusterIssuer", "name": "corp-ca"}


def annotated(manifest, **annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def acme(*solvers):
    return obj("cert-manager.io/v1", "Issuer", "ca", acme={"solvers": list(solvers)})


def plain(name, host=None, port=80, protocol="HTTP", **allowed):
    routes = {"allowedRoutes": {"namespaces": {"from": "All"}} | allowed}
    return {"name": name, "protocol": protocol, "port": port} | routes | ({"hostname": host} if host else {})


def routed(*hosts, **parent):
    found = route(**ON_GATEWAY | parent)
    found["spec"]["hostnames"] = list(hosts)
    return found


def selecting(**labels):
    return {"from": "Selector", "selector": {"matchLabels": labels}}


def namespace(**labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "app", "labels": labels}}


VALKEY_NAMES = ["valkey-cache.app.svc.cluster.local"]
WILDCARD = listener(host="*.example.com") | {"allowedRoutes": {"namespaces": {"from": "All"}}}
NESTED = plain("wide", "*.example.com"), plain("narrow", "*.eu.example.com")
X_SET = {"apiVersion": "gateway.networking.x-k8s.io/v1alpha1", "kind": "XListenerSet"}


def config_map(text):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": text}}


def findings(objects, config=CONFIG, **flags):
    chosen, problems = settings_of(config)
    assert not problems
    manifests = [each if isinstance(each, Manifest) else Manifest(each, **flags) for each in objects]
    return list(judge(Bundle(manifests), chosen))


def found(objects, config=CONFIG, **flags):
    return [(each.rule.name, dotted(each.fault.path)) for each in findings(objects, config, **flags)]


# Each case: the rule, the field, words of the message, and the manifests.
BROKEN = [
    ("weak-key", "spec.privateKey.size", "1024 bits", certificate(privateKey={"size": 1024})),
    ("weak-key", "spec.privateKey.size", "1024 bits", certificate(privateKey={"algorithm": "rsa", "size": "1024"})),
    ("weak-key", "spec.privateKey.size", "224 bits", certificate(privateKey={"algorithm": "ECDSA", "size": 224.0})),
    ("weak-key", "spec.privateKey.size", "not a whole number", certificate(privateKey={"size": "2k"})),
    ("weak-key", "spec.privateKey.algorithm", "DSA keys", certificate(privateKey={"algorithm": "DSA"})),
    (
        "weak-key",
        "data.tls.crt",
        "1024 bits",
        secret("s", {"tls.crt": certificate_pem("a", rsa.generate_private_key(65537, 1024))}),
    ),
    ("ca-key-changes", "spec.privateKey.rotationPolicy", "default from 1.18", authority(privateKey=None)),
    (
        "ca-key-changes",
        "spec.privateKey.rotationPolicy",
        "Never",
        authority(isCA="true", privateKey={"rotationPolicy": "Always"}),
    ),
    ("plain-private-key", "data.tls.key", "in the clear", secret("s", {"tls.key": KEY})),
    ("plain-private-key", "data.tls.key", "in the clear", secret("s", {"tls.key": b"Bag Attributes\r\n" + KEY})),
    ("plain-private-key", "data.k", "in the clear", config_map(KEY.decode())),
    ("plain-private-key", "data.k", "in the clear", config_map(KEY.decode().replace("\n", "\\n"))),
    ("plain-private-key", "data.c", "in the clear", secret("s", {"c": b"client-key-data: " + base64.b64encode(KEY)})),
    ("invalid-duration", "spec.duration", "write 2160h", certificate(duration="90d")),
    ("invalid-duration", "spec.duration", "not a Go duration", certificate(duration=2160)),
    ("invalid-duration", "spec.duration", "1h or more", certificate(duration="59m59.5s")),
    ("invalid-duration", "spec.duration", "1h or more", certificate(duration="-2h")),
    ("invalid-duration", "spec.renewBefore", "shorter than", certificate(duration="1.5h", renewBefore="1h29m60s")),
    ("invalid-duration", "spec.renewBefore", "lasts 90d", certificate(renewBefore="2160h0m0s")),
    ("invalid-duration", "spec.renewBefore", "5m or more", certificate(duration=UNKNOWN, renewBefore="299999ms")),
    ("invalid-duration", "spec.renewBeforePercentage", "1 to 99", certificate(renewBeforePercentage=100)),
    ("invalid-duration", "spec.renewBeforePercentage", "5m", certificate(duration="1h", renewBeforePercentage=1)),
    (
        "invalid-duration",
        "spec.renewBeforePercentage",
        "one of",
        certificate(renewBefore="1h", renewBeforePercentage=9),
    ),
    ("lifetime-bounds", "spec.duration", "9552h or less", certificate(duration="9552h0m1s")),
    ("lifetime-bounds", "spec.duration", "for a CA", authority(duration="876000h")),
    ("child-outlives-ca", "spec.duration", "only 30d", certificate(), issuer(), authority(duration="720h")),
    ("child-outlives-ca", "spec.duration", "renewBefore of 60d", certificate(), issuer(), authority(renewBefore="24h")),
    (
        "child-outlives-ca",
        "spec.duration",
        "cert-manager/ca",
        certificate(issuerRef=CORP, renewBefore=UNKNOWN),
        issuer("corp-ca", kind="ClusterIssuer"),
        authority(namespace="cert-manager", duration="720h"),
    ),
    ("issuer-not-allowed", "spec.issuerRef.name", "ClusterIssuer ca", certificate(issuerRef=CORP | {"name": "ca"})),
    (
        "issuer-not-allowed",
        "metadata.annotations.cert-manager.io/cluster-issuer",
        "ClusterIssuer staging",
        annotated(gateway(), **{"cert-manager.io/cluster-issuer": "staging"}),
    ),
    ("domain-not-allowed", "spec.dnsNames[1]", "badexample.com", certificate(dnsNames=[UNKNOWN, "badexample.com"])),
    ("domain-not-allowed", "spec.dnsNames[0]", "outside", certificate(dnsNames=["bücher.test"])),
    ("domain-not-allowed", "spec.commonName", "outside", certificate(commonName="example.com.evil.test")),
    (
        "listeners-open-to-all",
        "spec.allowedListeners.namespaces.from",
        "from: Selector",
        gateway(allowedListeners={"namespaces": {"from": "All"}}),
    ),
    (
        "listeners-open-to-all",
        "spec.allowedListeners.namespaces.selector",
        "any namespace",
        gateway(allowedListeners={"namespaces": {"from": "Selector", "selector": {"matchLabels": {}}}}),
    ),
    (
        "listener-conflict",
        "spec.listeners[0].hostname",
        "listener web of Gateway edge/shared",
        listener_set(listener(host="WEB.example.com.", port="443")),
        gateway(listener()),
    ),
    (
        "listener-conflict",
        "spec.listeners[0].hostname",
        "every host on port 443",
        listener_set(listener(host=None)),
        listener_set(listener(host=None), namespace="b"),
    ),
    ("listener-conflict", "spec.listeners[1].hostname", "already claims", gateway(listener(), listener("again"))),
    (
        "certificate-wrong-host",
        FIRST_REF,
        "not a.b.example.com",
        listener_set(listener(host="a.b.example.com")),
        certificate(dnsNames=["*.example.com"]),
    ),
    (
        "certificate-wrong-host",
        FIRST_REF,
        "is for old.example.com",
        listener_set(listener()),
        secret("web", {"tls.crt": certificate_pem("old.example.com")}),
    ),
    (
        "certificate-wrong-namespace",
        f"{FIRST_REF}.name",
        "move the Certificate to app",
        listener_set(listener()),
        certificate(namespace="edge"),
    ),
    (
        "certificate-wrong-namespace",
        f"{FIRST_REF}.namespace",
        "no ReferenceGrant",
        listener_set(listener(namespace="edge")),
        certificate(namespace="edge"),
        grant("Gateway"),
        grant(name="other"),
    ),
    (
        "shared-wildcard",
        FIRST_REF,
        "Secret edge/star",
        listener_set(listener(secret="star", namespace="edge")),
        listener_set(listener(host="b.example.com", secret="star", namespace="edge"), namespace="b"),
    ),
    (
        "shared-wildcard",
        FIRST_REF,
        "*.example.com",
        listener_set(listener()),
        listener_set(listener(host="b.example.com"), namespace="b"),
        certificate(dnsNames=["*.example.com"]),
        certificate(namespace="b", dnsNames=["*.example.com"]),
    ),
    (
        "route-parent-missing",
        "spec.parentRefs[0].sectionName",
        "refer to ListenerSet app/web",
        route(**ON_GATEWAY, sectionName="web"),
        gateway(OTHER),
        listener_set(listener()),
    ),
    ("route-parent-missing", "spec.parentRefs[0].port", "port 80", route(**ON_GATEWAY, port=80), gateway(OTHER)),
    ("route-parent-missing", "spec.parentRefs[0].kind", "kind: ListenerSet", route(name="web"), listener_set(OTHER)),
    (
        "policy-on-moved-listener",
        "spec.targetRef.sectionName",
        "without it",
        security_policy(targetRef=AT_WEB),
        gateway(),
    ),
    (
        "policy-on-moved-listener",
        "spec.targetRefs[1].sectionName",
        "ListenerSet app/web",
        security_policy(targetRefs=[UNKNOWN, AT_WEB]),
        gateway(OTHER),
        listener_set(listener()),
    ),
    ("mtls-off-in-production", "spec.internalTLS.enabled", "plaintext", multigres(namespace="prod", internalTLS=None)),
    ("mtls-off-in-production", "spec.mTLS.frontend.enabled", "set it", temporal("eu-prod", frontend="false")),
    ("mtls-off-in-production", "spec.networking.tls", "name a Secret", valkey("production", None)),
    (
        "missing-client-usage",
        "spec.usages",
        "add client auth",
        certificate(usages=["server auth"], dnsNames=VALKEY_NAMES),
        valkey(),
    ),
    (
        "missing-client-usage",
        "spec.usages",
        "pgBackRest",
        certificate(usages=["server auth"]),
        multigres(backup={"pgbackrestTLS": {"secretName": "web"}}),
    ),
    ("missing-client-usage", "spec.usages", "etcd", certificate("a-apiserver-etcd-client", usages=["server auth"])),
    ("temporal-durations", "spec.mTLS.renewBefore", "not below", temporal(renewBefore="9000h")),
    ("temporal-durations", "spec.mTLS.renewBefore", "5m", temporal(renewBefore="1m", refreshInterval=UNKNOWN)),
    ("temporal-frontend-without-internode", "spec.mTLS.internode.enabled", "too", temporal("app", False, "true")),
    ("valkey-old-field", "spec.tls", "plaintext", valkey(secret=None, tls={"certificate": {"secretName": "a"}})),
    ("valkey-empty-secret", "spec.networking.tls.certificates.server.secretName", "is empty", valkey(secret="")),
    ("valkey-operator-owned-key", "spec.config.tls-port", "remove the key", valkey(config={"tls-port": UNKNOWN})),
    ("multigres-shared-ca", "spec.issuerName", "supabase-issuer", multigres(), multigres("users")),
    (
        "multigres-shared-ca",
        "spec.issuerName",
        "the CA in Secret ca",
        multigres(issuerName="a"),
        multigres("users", issuerName="b"),
        issuer("a", kind="ClusterIssuer"),
        issuer("b", kind="ClusterIssuer"),
    ),
    (
        "etcd-ca-unreadable",
        "spec.privateKey.encoding",
        "PKCS1",
        authority("edge-managed-etcd", privateKey={"encoding": "PKCS8", "rotationPolicy": "Never"}),
    ),
    ("certificate-refused", "spec", "names nobody", certificate(dnsNames=[])),
    ("certificate-refused", "spec.commonName", "64 bytes", certificate(commonName="a" * 65)),
    (
        "certificate-refused",
        "spec.privateKey.size",
        "no curve",
        certificate(privateKey={"algorithm": "ECDSA", "size": 512}),
    ),
    ("certificate-refused", "spec.privateKey.size", "8192", certificate(privateKey={"size": 16384})),
    (
        "issuer-ref-wrong",
        "spec.issuerRef.kind",
        "write Issuer",
        certificate(issuerRef={"kind": "issuer", "name": "self"}),
    ),
    (
        "issuer-ref-wrong",
        "spec.issuerRef.kind",
        "own group",
        certificate(issuerRef={"kind": "StepIssuer", "name": "self"}),
    ),
    (
        "issuer-ref-wrong",
        "spec.issuerRef.group",
        "no version",
        certificate(issuerRef=CORP | {"group": "cert-manager.io/v1"}),
    ),
    ("issuer-ref-wrong", "spec.issuerRef.kind", "by default", certificate(), issuer(kind="ClusterIssuer")),
    ("issuer-ref-wrong", "spec.issuerRef.kind", "`kind: Issuer`", certificate(issuerRef=CORP), issuer("corp-ca")),
    ("secret-claimed-twice", "spec.secretName", "app/web also", certificate(), certificate("b", secretName="web")),
    ("ca-secret-wrong-namespace", "spec.ca.secretName", "to cert-manager", issuer(kind="ClusterIssuer"), authority()),
    ("ca-secret-wrong-namespace", "spec.ca.secretName", "to app", issuer(), authority(namespace="pki")),
    ("acme-no-solver", "spec.dnsNames[0]", "no solver", certificate(), acme({"selector": {"dnsZones": ["ample.com"]}})),
    ("acme-no-solver", "spec.dnsNames[0]", "no solver", certificate(), acme({"selector": {"matchLabels": {"a": "b"}}})),
    (
        "acme-no-solver",
        "spec.dnsNames[0]",
        "needs DNS-01",
        certificate(dnsNames=["*.example.com"]),
        acme({"http01": {}}, {"dns01": {}, "selector": {"dnsNames": ["example.com"]}}),
    ),
    ("subject-unusable", "spec.commonName", "empty issuer", authority(commonName=None, dnsNames=["ca.example.com"])),
    ("subject-unusable", "spec.commonName", "self-signed", certificate(commonName="ca"), issuer(), authority()),
    ("protocol-conflict", "spec.listeners[1].protocol", "HTTP cannot", gateway(listener(), plain("b", port=443))),
    (
        "protocol-conflict",
        "spec.listeners[0].protocol",
        "for TCP",
        gateway(plain("b", None, 443, "TCP")),
        listener_set(listener()),
    ),
    (
        "listener-conflict",
        "spec.listeners[0].hostname",
        "already claims",
        gateway(listener()),
        listener_set(listener()) | X_SET,
    ),
    (
        "certificate-wrong-host",
        FIRST_REF,
        "not pay.example.com",
        *(gateway(WILDCARD), certificate(namespace="edge"), routed("web.example.com", "pay.example.com")),
    ),
    (
        "set-not-admitted",
        "spec.parentRef",
        "select app",
        gateway(OTHER, allowedListeners=None),
        listener_set(listener()),
    ),
    ("set-not-admitted", "spec.parentRef", "select c", gateway(OTHER), listener_set(listener(), namespace="c")),
    ("route-not-attached", "spec.parentRefs[0]", "select app", gateway(listener()), routed()),
    (
        "route-not-attached",
        "spec.parentRefs[0]",
        "select app",
        gateway(plain("a", namespaces=selecting(tier="web"))),
        routed(),
        namespace(tier="db"),
    ),
    ("route-not-attached", "spec.parentRefs[0]", "within a.test", gateway(plain("a", "a.test")), routed("b.test")),
    ("route-not-attached", "spec.parentRefs[0]", "takes no HTTPRoute", gateway(plain("a", protocol="TCP")), routed()),
    (
        "route-not-attached",
        "spec.parentRefs[0]",
        "takes no",
        gateway(plain("a", kinds=[{"kind": "GRPCRoute"}])),
        routed(),
    ),
    (
        "nested-wildcards",
        "spec.parentRefs[0]",
        "listener narrow",
        gateway(*NESTED, gatewayClassName="eg"),
        routed("a.eu.example.com"),
    ),
    (
        "valkey-wrong-host",
        "spec.networking.tls.certificates.server.secretName",
        "one label",
        valkey(),
        certificate(dnsNames=["*.svc.cluster.local"]),
    ),
]


@pytest.mark.parametrize("case", BROKEN, ids=lambda case: case[0])
def test_a_fault_is_found_by_its_rule_alone(case):
    rule, path, words, *objects = case
    assert found(objects) == [(rule, path)]
    message = findings(objects)[0].fault.message
    assert words in message and f": {path}: " in message and ". Fix: " in message
    assert KEY.decode().splitlines()[1] not in message


def test_every_rule_has_a_broken_case():
    assert {case[0] for case in BROKEN} == RULES.keys()


def out_of_order_chain():
    key = ec.generate_private_key(ec.SECP256R1())
    return certificate_pem("ca.test", key) + certificate_pem("web.example.com", signer=("ca.test", key))


SOUND = {
    "a whole app": [
        *(
            authority(),
            issuer(),
            certificate(usages=["server auth", "client auth"], dnsNames=["web.example.com", *VALKEY_NAMES]),
            valkey("prod"),
            valkey(),
        ),
        *(gateway(OTHER), listener_set(listener()), route(kind="ListenerSet", name="web", sectionName="web")),
        *(temporal("prod"), multigres(), security_policy(targetRef=AT_WEB | {"sectionName": "other"})),
    ],
    "references that lead outside": [
        *(route(**ON_GATEWAY, sectionName="web"), security_policy(targetRef=AT_WEB), certificate("leaf")),
        listener_set(listener(namespace="edge")),
    ],
    "a name in other spellings": [
        listener_set(listener(host="a.xn--bcher-kva.test")),
        certificate(dnsNames=["*.BÜCHER.test."]),
    ],
    "a chain out of order": [listener_set(listener()), secret("web", {"tls.crt": out_of_order_chain()})],
    "a granted Secret": [listener_set(listener(namespace="edge")), certificate(namespace="edge"), grant(name="web")],
    "a Secret of one name for another host": [listener_set(OTHER), certificate("other", "edge")],
    "one host on two ports or Gateways": [
        *(gateway(listener()), listener_set(listener(port=8443))),
        listener_set(listener(), name="b", parent="internal"),
    ],
    "a base and its overlay": [gateway(listener()), gateway(listener())],
    "no extended usage": [certificate(usages=["digital signature"], dnsNames=VALKEY_NAMES), valkey()],
    "a service mesh": [temporal("prod", False, False, provider="linkerd")],
    "a key that SOPS encrypted": [
        secret("a-managed-etcd", {}) | {"data": {"tls.crt": "ENC[AES256_GCM,data:a]", "tls.key": "ENC[AES256,data:b]"}}
    ],
    "values that Flux fills in": [certificate(duration="${LIFE}", dnsNames=["${HOST}"]), listener_set(listener())],
    "a key's header alone": [config_map("Paste the text that begins -----BEGIN PRIVATE KEY----- here. " * 2)],
    "a Secret from a cluster": [secret("s", {"tls.key": KEY}) | {"metadata": {"name": "s", "uid": "1"}}],
    "a CA that is never renewed": [authority(privateKey=None, renewal={"policy": "Disabled"})],
    "an external issuer": [certificate(issuerRef={"group": "pki.example.com", "kind": "Signer", "name": "self"})],
    "both kinds of issuer under one name": [certificate(), issuer(), issuer(kind="ClusterIssuer")],
    "one Secret name in two namespaces": [certificate(), certificate(namespace="b")],
    "a CA that is synced to its issuer": [
        *(issuer(), authority(namespace="pki")),
        obj("external-secrets.io/v1", "ExternalSecret", "synced", target={"name": "ca"}),
    ],
    "a solver for each name": [
        certificate(dnsNames=["*.example.com", "a.xn--bcher-kva.test"]),
        acme({"http01": {}}, {"dns01": {}, "selector": {"dnsZones": ["example.com"]}}),
    ],
    "protocols that share a port": [
        gateway(listener(), plain("db", "db.test", 443, "TLS"), plain("u", None, 443, "UDP"))
    ],
    "a wildcard listener with named hosts": [
        *(gateway(WILDCARD, OTHER), certificate(namespace="edge")),
        routed("web.example.com", "other.example.com"),
    ],
    "a label that may be on the cluster": [
        gateway(plain("a", namespaces=selecting(tier="web"))),
        routed(),
        namespace(),
    ],
    "one listener of several takes the route": [gateway(listener(), plain("a", "*.test")), routed("b.test")],
    "nested wildcards, one for each route": [
        gateway(*NESTED, gatewayClassName="eg"),
        routed("a.eu.example.com", sectionName="narrow"),
    ],
    "nested wildcards on another controller": [gateway(*NESTED, gatewayClassName="istio"), routed("a.eu.example.com")],
    "another group's Certificate": [obj("networking.gke.io/v1", "Certificate", "a", duration="1y")],
}


@pytest.mark.parametrize("objects", SOUND.values(), ids=SOUND)
def test_sound_manifests_pass(objects):
    assert found(objects) == []


def test_a_patch_is_judged_by_what_it_says_and_not_by_what_it_leaves_out():
    silent = [
        obj("cert-manager.io/v1", "Certificate", "ca", isCA=True, renewBefore="3000h", privateKey={"size": 256}),
        obj("temporal.io/v1beta1", "TemporalCluster", "a", "prod", mTLS={"frontend": {"enabled": True}}),
        temporal(renewBefore="9000h"),
        valkey("prod", None),
        gateway(OTHER),
        route(**ON_GATEWAY, sectionName="web"),
    ]
    assert len({rule for rule, _ in found(silent)}) >= 7
    assert found(silent, partial=True) == []
    spoken = [certificate(privateKey={"size": 1024}), temporal("prod", False, True)]
    assert {rule for rule, _ in found(spoken, partial=True)} == {
        "weak-key",
        "mtls-off-in-production",
        "temporal-frontend-without-internode",
    }


def test_a_patch_adds_to_its_target():
    assert found([multigres(), Manifest(multigres(issuerName="supabase-issuer"), partial=True)]) == []
    patch = Manifest(gateway(listener()), partial=True)
    assert found([gateway(OTHER), patch, route(**ON_GATEWAY, sectionName="web")]) == []
    assert found([gateway(listener("first")), patch]) == [("listener-conflict", "spec.listeners[0].hostname")]


def test_settings_change_what_is_found():
    def rules(objects, rule, **options):
        return [name for name, _ in found(objects, {rule: options})]

    assert rules([certificate()], "weak-key", minRsaBits=3072) == ["weak-key"]
    assert rules([certificate()], "weak-key", minRsaBits=3072, exempt=["Certificate app/*"]) == []
    assert rules([certificate()], "weak-key", algorithms=["ECDSA"]) == ["weak-key"]
    assert rules([certificate()], "lifetime-bounds", maxDuration="89d") == ["lifetime-bounds"]
    assert rules([certificate()], "lifetime-bounds", minDuration="91d") == ["lifetime-bounds"]
    assert rules([certificate(dnsNames=["*.a.test"])], "domain-not-allowed", wildcards=False) == ["domain-not-allowed"]
    assert rules([valkey(secret=None)], "mtls-off-in-production", production=["*"]) == ["mtls-off-in-production"]
    assert rules([route(**ON_GATEWAY)], "route-parent-missing", declared=["Gateway"]) == ["route-parent-missing"]
    assert rules([valkey()], "valkey-old-field", generation=1) == ["valkey-old-field"]
    chain = [certificate(), issuer(), authority(renewBefore="1500h")]
    assert (rules(chain, "child-outlives-ca"), rules(chain, "child-outlives-ca", strict=True)) == (
        [],
        ["child-outlives-ca"],
    )
    assert found([valkey(secret=None)], stack="prod") == [("mtls-off-in-production", "spec.networking.tls")]


def test_a_rule_s_own_level_wins_over_all():
    objects = [authority(privateKey={"size": 1024}, duration="876000h")]
    config = {"all": "advisory", "weak-key": {"enforcementLevel": "mandatory"}, "ca-key-changes": "disabled"}
    levels = {each.rule.name: each.rule.level for each in findings(objects, config)}
    assert levels == {"weak-key": "mandatory", "lifetime-bounds": "advisory"}


def test_mistakes_in_settings_come_together():
    _, problems = settings_of({"weak-keys": "disabled", "weak-key": {"minRSA": 1}, "lifetime-bounds": "off"})
    assert [(dotted(path), message.rpartition("; ")[2]) for path, message in problems] == [
        ("weak-keys", "did you mean 'weak-key'?"),
        ("lifetime-bounds", "the level must be mandatory, advisory or disabled, not 'off'"),
        ("weak-key.minRSA", "did you mean 'minRsaBits'?"),
    ]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


def with_each_value_replaced(objects, replacement):
    objects = copy.deepcopy(objects, {id(UNKNOWN): UNKNOWN})
    for holder, key in [place for each in objects for place in places(each)]:
        original, holder[key] = holder[key], replacement
        yield objects, key
        holder[key] = original


@pytest.mark.parametrize("name", [name for name in SOUND if name != "a Secret from a cluster"])
def test_no_unknown_value_makes_a_finding(name):
    chosen, _ = settings_of(CONFIG)
    for objects, key in with_each_value_replaced(SOUND[name], UNKNOWN):
        # An object of unknown type cannot be told from one that is absent, and Pulumi always knows the type.
        if key not in ("kind", "apiVersion"):
            assert [each.fault.message for each in judge(Bundle(map(Manifest, objects)), chosen)] == [], key


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just(UNKNOWN),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "tls", "a"]), inner),
    max_leaves=3,
)


@settings(max_examples=300)
@given(st.sampled_from([case[3:] for case in BROKEN] + list(SOUND.values())), st.data())
def test_a_value_of_any_type_in_any_place_spares_the_other_findings(objects, data):
    objects = copy.deepcopy(list(objects), {id(UNKNOWN): UNKNOWN})
    holder, key = data.draw(st.sampled_from([place for each in objects for place in places(each)]))
    holder[key] = data.draw(ANY_VALUE)
    messages = [each.fault.message for each in findings([*objects, certificate("witness", privateKey={"size": 512})])]
    assert any("app/witness" in message and "512 bits" in message for message in messages)
