"""Each annotation and ConfigMap key is converted, irrelevant, or a loss with its name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.ingress import kinds
from certshift.ingress.controller import find_nginx
from certshift.ingress.table import ANNOTATIONS, CONFIG_MAP_KEYS, Fate
from certshift.kube.objects import secret_value
from certshift_lab.ingress import installation
from certshift_lab.manifests import manifest
from tests.support.ingresses import converted, ingress, opaque, outcome, pick, policy, service, sha
from tests.support.snapshot import Snapshot

USERS = opaque("users", {"auth": b"# staff\r\nann:" + sha("a") + b":Ann\r\nann:" + sha("b") + b"\r\n"})
CA = opaque("ca", {"ca.crt": b"pem"})
BASIC = {"auth-type": "basic", "auth-secret": "users"}
AUTH = {"auth-url": "http://auth.other.svc.cluster.local/check"}
ALLOW = {"whitelist-source-range": "10.0.0.0/8"}
OTHERS = [USERS, CA, opaque("md5", {"auth": b"ann:$apr1$x$y"}), opaque("theirs", {"auth": b"a:" + sha("a")}, "other")]


def convert(notes=None, **options):
    return converted(ingress(annotations=notes), *OTHERS, **options)


def security(notes=None, **options):
    conversion = convert(notes, **options)
    assert not conversion.losses
    return policy(conversion, kinds.SECURITY_POLICY)


def listener(conversion):
    return conversion.of(kinds.CLIENT_POLICY)[0][1]["spec"]


def sets(modifier):
    return {each["name"]: each["value"] for each in modifier.get("set", [])}


@pytest.mark.parametrize(
    ("notes", "name"),
    [
        ({"configuration-snippet": "deny all;"}, "configuration-snippet"),
        ({"auth-snippet": "x"}, "auth-snippet"),
        ({"whitelist-source-rang": "10.0.0.0/8"}, "whitelist-source-rang"),
        ({"never-heard-of": "false"}, "never-heard-of"),
        ({"whitelist-source-range": "10.0.0.0/8, office"}, "whitelist-source-range"),
        ({"whitelist-source-range": ","}, "whitelist-source-range"),
        ({"auth-type": "digest", "auth-secret": "users"}, "auth-type"),
        (BASIC | {"auth-secret": "md5"}, "auth-secret"),
        (BASIC | {"auth-secret": "absent"}, "auth-secret"),
        (BASIC | {"auth-secret": "other/theirs"}, "auth-secret"),
        ({"auth-type": "basic"}, "auth-secret"),
        (BASIC | ALLOW | {"satisfy": "any"}, "satisfy"),
        ({"auth-url": "https://sso.example.com/check"}, "auth-url"),
        ({"auth-url": "http://auth.other.svc/check?u=$request_uri"}, "auth-url"),
        ({"auth-url": "http://auth.other.svc/oauth2/auth"}, "auth-url"),
        (AUTH | {"ssl-redirect": "false"}, "auth-url"),
        (AUTH | {"auth-signin": "https://sso.test/?u=$cookie_u"}, "auth-signin"),
        ({"auth-tls-secret": "shop/ca", "auth-tls-verify-client": "optional"}, "auth-tls-verify-client"),
        ({"auth-tls-secret": "shop/users"}, "auth-tls-secret"),
        ({"auth-tls-secret": "shop/ca", "auth-tls-match-cn": "CN=a"}, "auth-tls-match-cn"),
        ({"enable-modsecurity": "true"}, "enable-modsecurity"),
        ({"limit-rps": "5"}, "limit-rps"),
        ({"ssl-passthrough": "true"}, "ssl-passthrough"),
        ({"ssl-redirect": "no"}, "ssl-redirect"),
        ({"backend-protocol": "FCGI"}, "backend-protocol"),
        ({"rewrite-target": "/$host"}, "rewrite-target"),
        ({"permanent-redirect": "https://a.test/$1"}, "permanent-redirect"),
        ({"proxy-read-timeout": "60s"}, "proxy-read-timeout"),
        ({"proxy-next-upstream": "error http_502"}, "proxy-next-upstream"),
    ],
)
def test_what_does_not_convert_is_named(notes, name):
    assert [(loss.name, loss.where) for loss in convert(notes).losses] == [(name, "Ingress shop/shop")]


@pytest.mark.parametrize(
    "key", ["server-snippet", "block-user-agents", "enable-modsecurity", "use-proxy-protocol", "global-auth-url", "new"]
)
def test_the_config_map_holds_too(key):
    (loss,) = convert(settings={key: "true"}).losses
    assert (loss.name, loss.where) == (key, "ConfigMap ingress-nginx/ingress-nginx-controller")


def test_what_changes_nothing_does_not_hold():
    notes = {"proxy-buffer-size": "8k", "ssl-passthrough": "false", "traefik.ingress.kubernetes.io/router.tls": "true"}
    conversion = convert(notes, settings={"allow-snippet-annotations": "true", "log-format-upstream": "$x"})
    assert not conversion.losses
    assert conversion.digest == convert().digest


def test_denied_addresses_come_before_allowed_ones_and_the_config_map_counts():
    found = security({"denylist-source-range": "10.1.2.3"}, settings=ALLOW | {"block-cidrs": "2001:db8::/32"})
    assert found["authorization"] == {
        "defaultAction": "Deny",
        "rules": [
            {"action": "Deny", "principal": {"clientCIDRs": ["2001:db8::/32", "10.1.2.3/32"]}},
            {"action": "Allow", "principal": {"clientCIDRs": ["10.0.0.0/8"]}},
        ],
    }
    own = security({"allowlist-source-range": "192.0.2.7/24"}, settings=ALLOW)["authorization"]["rules"]
    assert own == [{"action": "Allow", "principal": {"clientCIDRs": ["192.0.2.0/24"]}}]


def test_basic_auth_gets_the_file_as_envoy_reads_it_and_hides_the_password_from_the_backend():
    conversion = convert(BASIC)
    ((_, secret),) = conversion.of(kinds.USERS_SECRET)
    assert secret_value(secret, ".htpasswd") == b"ann:" + sha("a") + b"\n"
    assert security(BASIC)["basicAuth"]["users"]["name"] == secret["metadata"]["name"]
    assert "authorization" in pick(conversion, "/")[1]["filters"][0]["requestHeaderModifier"]["remove"]


def test_global_auth_applies_unless_the_ingress_opts_out():
    everywhere = {"global-auth-url": AUTH["auth-url"]}
    assert security(settings=everywhere)["extAuth"]["http"]["pathOverride"] == "/check"
    assert security({"enable-global-auth": "false"}, settings=everywhere) == {}


def test_a_client_cannot_forge_what_the_auth_service_reads_or_returns():
    conversion = convert(AUTH | {"auth-response-headers": "X-User, Authorization", "auth-signin": "https://$host/in"})
    early = listener(conversion)["headers"]["earlyRequestHeaders"]
    assert early["remove"] == ["x-user", "x-forwarded-for"]
    assert {"x-original-url", "x-real-ip"} <= sets(early).keys()
    (override,) = policy(conversion, kinds.BACKEND_POLICY)["responseOverride"]
    location = "https://%REQ(:authority)%/in?rd=https://%REQ(:authority)%%REQ(:path)%"
    assert (override["source"], sets(override["response"]["header"])) == ("Local", {"location": location})


def test_an_auth_url_on_the_host_itself_leads_to_the_service_behind_it():
    conversion = converted(
        ingress(annotations={"auth-url": "https://$host/sso/check"}), ingress({"/sso": "auth"}, name="sso")
    )
    assert policy(conversion, kinds.SECURITY_POLICY)["extAuth"]["http"]["backendRefs"][0]["name"] == "auth"
    assert policy(conversion, kinds.SECURITY_POLICY, "/sso") == {}


def test_client_certificates_on_one_ingress_cover_the_host():
    conversion = converted(ingress(age=1), ingress({"/a": "api"}, {"auth-tls-secret": "shop/ca"}, "mtls"), CA)
    assert listener(conversion)["tls"]["clientValidation"]["caCertificateRefs"][0]["name"] == "ca"
    assert "ssl-client-cert" in listener(conversion)["headers"]["earlyRequestHeaders"]["remove"]


def test_an_escaped_slash_is_passed_on_only_where_it_cannot_slip_past_a_guard():
    mixed = converted(ingress(), ingress({"/admin": "admin"}, ALLOW, "admin"))
    actions = [listener(each)["path"]["escapedSlashesAction"] for each in (convert(ALLOW), mixed)]
    assert actions == ["KeepUnchanged", "UnescapeAndRedirect"]


def test_any_origin_never_comes_with_credentials():
    assert "allowCredentials" not in security({"enable-cors": "true"})["cors"]
    named = security({"enable-cors": "true", "cors-allow-origin": "https://a.test, https://*.b.test"})["cors"]
    assert (named["allowOrigins"], named["allowCredentials"]) == (["https://a.test", "https://*.b.test"], True)


def test_nginxs_defaults_are_kept():
    conversion = convert()
    traffic, headers = policy(conversion, kinds.BACKEND_POLICY), listener(conversion)["headers"]
    assert traffic["timeout"]["http"] == {"requestTimeout": "0s", "streamIdleTimeout": "60s"}
    assert traffic["requestBuffer"] == {"limit": "1048576"}
    assert "requestBuffer" not in policy(conversion, kinds.BACKEND_POLICY, headers={"upgrade": "WebSocket"})
    assert headers["withUnderscoresAction"] == "DropHeader"
    assert sets(headers["lateResponseHeaders"]) == {"strict-transport-security": "max-age=31536000; includeSubDomains"}


def test_a_large_limit_is_not_buffered_in_memory():
    conversion = convert({"proxy-body-size": "2G"})
    assert "requestBuffer" not in policy(conversion, kinds.BACKEND_POLICY)
    lengths = [{"content-length": str(2**31 + more)} for more in (0, 1)]
    assert [outcome(conversion, "/", headers=each) for each in lengths] == ["web", 413]


def test_backends_that_speak_tls_or_lie_outside():
    ((_, secure),) = convert({"backend-protocol": "https"}).of(kinds.BACKEND)
    assert secure["spec"]["endpoints"] == [{"fqdn": {"hostname": "web.shop.svc.cluster.local", "port": 80}}]
    assert secure["spec"]["tls"]["insecureSkipVerify"]
    ((_, outside),) = converted(ingress({"/": "cdn"}), service("cdn", externalName="cdn.test.")).of(kinds.BACKEND)
    assert outside["spec"] == {"endpoints": [{"fqdn": {"hostname": "cdn.test", "port": 80}}]}
    assert converted(ingress({"/": "absent"})).missing == ["port 80 of Service shop/absent"]


def test_the_gateways_own_policies_still_apply():
    wide = {
        "targetRefs": [{}],
        "clientIPDetection": {"xForwardedFor": {"numTrustedHops": 1}},
        "tls": {"minVersion": "1.3"},
    }
    inherited = {"ClientTrafficPolicy": wide, "SecurityPolicy": {}}
    conversion = convert(ALLOW, inherited=inherited, settings={"use-forwarded-headers": "true"})
    assert not conversion.losses
    assert (listener(conversion)["clientIPDetection"], listener(conversion)["tls"]) == (
        wide["clientIPDetection"],
        wide["tls"],
    )
    assert policy(conversion, kinds.SECURITY_POLICY)["mergeType"]


def test_the_controller_is_found_by_its_flags():
    _, _, _, deployment = installation()
    arguments = ["--controller-class", "corp/edge", "--configmap=$(POD_NAMESPACE)/edge", "--annotations-prefix=edge.io"]
    deployment["spec"]["template"]["spec"]["containers"][0]["args"] = arguments
    classes = [
        manifest("networking.k8s.io/v1", "IngressClass", None, name, spec={"controller": controller})
        for name, controller in (("edge", "corp/edge"), ("f5", "nginx.org/ingress-controller"))
    ]
    cluster = Snapshot([deployment | {"kind": "DaemonSet"}, *classes])
    nginx = find_nginx(cluster, "edge")
    assert nginx.config_map == ("ingress-nginx", "edge")
    assert nginx.annotations(ingress(annotations={"edge.io/auth-type": "basic", "canary": "true"})) == {
        "auth-type": "basic"
    }
    assert find_nginx(cluster, "f5").reason == "IngressControllerUnknown"


@pytest.mark.parametrize(
    ("spec", "notes", "lost"),
    [
        ({"loadBalancerSourceRanges": ["10.0.0.0/8"]}, {}, ["loadBalancerSourceRanges"]),
        ({}, {"cloud.test/load-balancer-scheme": "Internal"}, ["cloud.test/load-balancer-scheme"]),
        ({"loadBalancerSourceRanges": ["0.0.0.0/0"]}, {"cloud.test/load-balancer-internal": "false"}, []),
    ],
)
def test_a_limit_on_the_controllers_load_balancer_is_a_guard(spec, notes, lost):
    selector = {"app": "ingress-nginx-controller"}
    balancer = service("edge", "ingress-nginx", type="LoadBalancer", selector=selector, **spec)
    balancer["metadata"]["annotations"] = notes
    assert [loss.name for loss in converted(ingress(), balancer).losses] == lost


def test_an_ingresss_guard_does_not_replace_the_gateways():
    inherited = {"SecurityPolicy": {"authorization": {"defaultAction": "Deny"}}}
    (loss,) = convert({"denylist-source-range": "10.0.0.1"}, inherited=inherited).losses
    assert (loss.name, convert(BASIC, inherited=inherited).losses) == ("authorization", [])


def test_a_guarded_path_that_could_be_asked_for_in_an_encoded_form_is_a_loss():
    guarded = ingress({"/@admin": "admin"}, ALLOW, "admin")
    assert [loss.name for loss in converted(ingress(), guarded).losses] == ["/@admin"]
    assert not converted(guarded).losses


def test_the_proxy_protocol_does_not_stand_in_for_forwarded_headers():
    both = dict.fromkeys(("use-forwarded-headers", "use-proxy-protocol"), "true")
    (loss,) = convert(settings=both, inherited={"ClientTrafficPolicy": {"proxyProtocol": {}}}).losses
    assert loss.name == "use-forwarded-headers"


def names(table):
    return [name.replace("*", "name") for row in table if row.fate is Fate.CONVERTED for name in row.names.split()]


VALUES = st.sampled_from(["true", "on", "basic", "cookie", "0", "9" * 30, "/", "$1", "%", "a/b/c", "http://", "[", "é"])


@given(
    st.dictionaries(st.sampled_from(names(ANNOTATIONS)), VALUES | st.text(max_size=8), max_size=25),
    st.dictionaries(st.sampled_from(names(CONFIG_MAP_KEYS)), VALUES, max_size=6),
)
@settings(max_examples=60)
def test_no_value_is_an_error_and_no_guard_is_dropped_in_silence(notes, config):
    notes.pop("canary", None)
    conversion = convert(notes, settings=config)
    guarded = any(notes.get(name, "").strip() for name in ("auth-type", "auth-url", "allowlist-source-range"))
    assert (
        not guarded
        or conversion.losses
        or outcome(conversion, "/x") != "web"
        or policy(conversion, kinds.SECURITY_POLICY, "/x")
    )
