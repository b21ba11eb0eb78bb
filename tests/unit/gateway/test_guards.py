"""A host is guarded as it was, or as its policies now say: going forward, going back and at rest."""

import copy
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest
import yaml

from certshift.engine.run import CannotRemoveError
from certshift.kube.client import RefusedError
from certshift.kube.objects import describe
from certshift.kube.writes import Create
from certshift.planning import World
from certshift.status.gather import assess
from certshift.status.report import Thresholds
from certshift_lab import manifests
from tests.support.envoy_model import OLD, Reply
from tests.support.envoy_status import conditions
from tests.support.fake_cluster import ROOT, issued, tls_secret
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import GATEWAY, HOST, ROUTE, SET, SHARED_HOST, layout_of
from tests.support.policies import (
    AUTH_POLICY,
    ENVOY,
    KEEPALIVE,
    client_policy,
    deploy_again,
    on_listener,
    security_policy,
    target,
    with_foreign_kind,
)
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes

ORIGINAL = ("SecurityPolicy", "gateway", "guard")


def shop(*objects, before=(), after=()):
    """Only `shop` is in the stack."""
    layout = Layout()
    for name in (*before, "shop", *after):
        layout.app(name)
    layout.config["apps"] = {"shop": layout.config["apps"]["shop"]}
    layout.objects += objects
    return layout


def on_wildcard(*objects):
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    layout.app("shop", on="https")
    layout.objects += objects
    return layout


def moved(layout, **options):
    stack = layout.stack(**options)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    return stack


def outcome(stack):
    return outcomes(stack.up())["shop"]


def status(stack, host=HOST):
    stack.cluster.settle()
    return stack.cluster.envoy.request(443, host, host).status


def watch(stack, host=HOST):
    """A set that gets the host's status under each configuration that Envoy is given from now on."""
    cluster, seen = stack.cluster, {status(stack, host)}
    cluster.on_configure = lambda: seen.add(cluster.envoy.request(443, host, host).status)
    return seen


def copies(stack):
    found = stack.cluster.objects.items()
    return [key for key, obj in found if "certshift.io/twin-of" in obj["metadata"].get("annotations", {})]


def on_set(action, section=None, host=HOST):
    return security_policy("shop", "mine", action, target(section, "ListenerSet", host))


def selecting_sets(policy, **more):
    selector = {"kind": "ListenerSet", "matchLabels": {"app.kubernetes.io/managed-by": "certshift"}}
    policy["spec"]["targetSelectors"] = [selector | more]
    return policy


def findings(stack):
    world = World(stack.view(), stack.cluster.now, intents=stack.deployed)
    report = assess("test", list(stack.preview().values()), [], Thresholds(), world)
    return [(each.severity, each.reason) for entry in report.entries for each in entry.findings]


OWN = {
    "whole": lambda action: on_set(action),
    "section": lambda action: on_set(action, "certshift"),
    "selector": lambda action: selecting_sets(security_policy("shop", "mine", action)),
}


@pytest.mark.parametrize("own", OWN.values(), ids=OWN)
@pytest.mark.parametrize("section", [None, "tls-shop"])
def test_a_policy_that_waits_for_the_set_must_do_what_the_present_one_does(own, section):
    stack = shop(on_listener(section, "Deny"), own("Allow")).stack()
    seen = watch(stack)
    assert (outcome(stack), stack.writes) == ("PolicyNotPortable", [])
    stack.cluster.store(own("Deny"))
    assert (outcome(stack), copies(stack), seen) == ("onListenerSet", [], {403})


@pytest.mark.parametrize("own", OWN.values(), ids=OWN)
@pytest.mark.parametrize("change", [{"attach": "gateway"}, {"tls": "disabled"}], ids=["back", "plaintext"])
def test_a_policy_of_the_same_kind_is_no_equal(own, change):
    stack = moved(shop(on_listener("tls-shop", "Allow"), on_listener("http", "Allow", "lax")))
    stack.cluster.delete(*copies(stack))
    stack.cluster.store(own("Deny"))
    stack.apps["shop"] |= change
    assert (outcome(stack), stack.writes, status(stack)) == ("PolicyNotPortable", [], 403)


def test_going_back_to_a_shared_listener_is_compared_too():
    stack = moved(on_wildcard())
    stack.cluster.store(on_listener("https", "Allow"))
    stack.cluster.store(on_set("Deny", host=SHARED_HOST))
    stack.attach("gateway")
    assert (outcome(stack), status(stack, SHARED_HOST)) == ("PolicyNotPortable", 403)


def test_an_equal_policy_on_the_whole_gateway_lets_an_app_go_back():
    stack = moved(shop(on_listener(None, "Deny")))
    stack.cluster.store(on_set("Deny"))
    seen = watch(stack)
    stack.attach("gateway")
    assert (outcome(stack), seen) == ("onGateway", {403})


def test_an_original_that_was_tightened_does_not_bar_the_way_back():
    stack = moved(shop(on_listener("tls-shop", "Allow")))
    stack.cluster.store(on_listener("tls-shop", "Deny"))
    stack.attach("gateway")
    assert (outcome(stack), status(stack), copies(stack)) == ("onGateway", 403, [])


def test_client_certificates_are_not_dropped_with_tls():
    layout = shop(client_policy(None, tls={"clientValidation": {"caCertificateRefs": [{"name": "ca"}]}}))
    layout.config["apps"]["shop"]["tls"] = "disabled"
    assert "with tls.clientValidation, which nothing does without TLS" in layout.stack().up()["shop"]["message"]


def test_tls_does_not_return_without_a_policy_that_came_meanwhile():
    layout = shop()
    layout.config["apps"]["shop"]["tls"] = "disabled"
    stack = layout.stack()
    assert outcome(stack) == "disabled"
    stack.cluster.store(on_listener("http", "Deny"))
    del stack.apps["shop"]["tls"]
    assert (outcome(stack), stack.writes) == ("PolicyNotPortable", [])


def test_a_tightened_original_is_critical_until_up_has_copied_it():
    stack = moved(shop(on_listener("tls-shop", "Allow")))
    assert findings(stack) == []
    stack.cluster.store(on_listener("tls-shop", "Deny"))
    assert findings(stack) == [("critical", "PolicyDrifted")]
    assert (outcome(stack), status(stack), findings(stack), len(copies(stack))) == ("onListenerSet", 403, [], 1)


def test_a_copy_that_still_decides_follows_its_original():
    stack = moved(shop(on_listener("tls-shop", "Allow")))
    stack.cluster.store(on_set("Deny"))
    stack.cluster.store(on_listener("tls-shop", "Deny"))
    assert (outcome(stack), status(stack)) == ("onListenerSet", 403)


def test_an_original_that_is_replaced_under_another_name_takes_effect():
    stack = moved(shop(on_listener("tls-shop", "Allow")))
    before = copies(stack)
    stack.cluster.delete(ORIGINAL)
    stack.cluster.store(on_listener("tls-shop", "Deny", "v2"))
    assert (outcome(stack), status(stack), copies(stack)) == ("onListenerSet", 403, before)


def test_a_copy_with_no_original_does_not_hide_the_gateways_policy_in_silence():
    stack = moved(shop(on_listener("tls-shop", "Allow"), on_listener(None, "Deny", "wide")))
    stack.cluster.delete(ORIGINAL)
    assert (outcome(stack), findings(stack)) == ("PolicyConflict", [("critical", "PolicyConflict")])


def refusing(stack, word):
    """The controller refuses every policy in the app's namespace that has this word in its spec."""
    cluster, served = stack.cluster, []

    def amend(key, status):
        if not key[0].endswith("Policy") or key[1] != "shop" or word not in str(cluster.objects[key]["spec"]):
            return status
        served.extend(ref for ref in cluster.objects[key]["spec"]["targetRefs"] if "sectionName" in ref)
        return {"ancestors": [{"conditions": conditions(cluster.objects[key], Accepted="Invalid")}]}

    cluster.amend_status = amend
    return served


def test_an_edit_that_names_what_is_missing_is_not_copied():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    stack.cluster.store(on_listener("tls-shop", "Allow", basicAuth={"users": {"name": "absent"}}))
    report = stack.up()["shop"]
    assert (report["reason"], stack.writes, status(stack)) == ("PolicyRefused", [], 403)
    assert "Secret gateway/absent does not exist" in report["message"]


def beside_own_policy(stack):
    stack.cluster.store(on_set("Deny"))


def beside_another_listener(stack):
    listeners = [*stack.cluster.objects[SET]["spec"]["listeners"], manifests.http_listener() | {"hostname": HOST}]
    stack.cluster.patch(SET, {"spec": {"listeners": listeners}})


def with_no_new_routes(stack):
    def admission(write):
        if isinstance(write, Create) and write.obj["kind"] == "HTTPRoute":
            raise RefusedError(403, "a route needs hostnames")

    beside_another_listener(stack)
    stack.admission = admission


def trial_routes(stack):
    return [key for key in stack.cluster.objects if key[2].startswith("certshift-trial")]


@pytest.mark.parametrize("arrange", [lambda stack: None, beside_own_policy, beside_another_listener])
def test_an_edit_that_the_controller_refuses_does_not_stay_and_is_not_repeated(arrange):
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    arrange(stack)
    stack.up()
    (key,) = copies(stack)
    before, served = stack.cluster.objects[key]["spec"], refusing(stack, "broken")
    stack.cluster.store(on_listener("tls-shop", "Deny", cors={"allowOrigins": ["broken"]}))
    assert (outcome(stack), stack.cluster.objects[key]["spec"], bool(served)) == ("PolicyRefused", before, False)
    assert (outcome(stack), stack.writes) == ("PolicyRefused", [])
    stack.attach("gateway")
    crowded = len(stack.cluster.objects[SET]["spec"]["listeners"]) > 1
    assert (outcome(stack), stack.writes) == ("SetInUse" if crowded else "PolicyRefused", [])
    stack.attach("listenerSet")
    stack.cluster.store(on_listener("tls-shop", "Deny"))
    assert (outcome(stack), copies(stack), trial_routes(stack)) == ("onListenerSet", [key], [])


def test_an_edit_of_a_guard_is_never_served_untried():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    (key,), seen = copies(stack), watch(stack)
    with_no_new_routes(stack)
    stack.cluster.store(on_listener("tls-shop", "Deny", extAuth={"failOpen": True}))
    report = stack.up()["shop"]
    assert (report["reason"], "extAuth" in stack.cluster.objects[key]["spec"]) == ("PolicyRefused", False)
    assert [severity for severity, _ in findings(stack)] == ["critical"]
    stack.cluster.patch(ORIGINAL, {"spec": yaml.safe_load(report["message"].split("`")[1])})
    assert (outcome(stack), copies(stack), status(stack), seen) == ("onListenerSet", [], 403, {403})


def test_an_edit_that_passes_on_a_route_is_copied_and_leaves_no_route():
    stack = moved(shop(on_listener("tls-shop", "Allow")))
    beside_another_listener(stack)
    stack.cluster.store(on_listener("tls-shop", "Deny"))
    assert (outcome(stack), status(stack), len(copies(stack)), trial_routes(stack)) == ("onListenerSet", 403, 1, [])
    assert any(write.obj["metadata"]["name"].startswith("certshift-trial") for write in stack.writes)


@pytest.mark.parametrize("checks_clients", [False, True], ids=["undone", "never written"])
def test_a_refused_client_policy_serves_for_a_moment_only_if_it_guards_nothing(checks_clients):
    spec = {"tls": {"clientValidation": {"mode": "RequireAny"}}} if checks_clients else {}
    stack = moved(shop(client_policy("tls-shop", **spec)))
    (key,) = copies(stack)
    before, served = stack.cluster.objects[key]["spec"], refusing(stack, "broken")
    stack.cluster.store(client_policy("tls-shop", **spec, headers={"earlyRequestHeaders": {"remove": ["broken"]}}))
    assert (outcome(stack), stack.cluster.objects[key]["spec"], not served) == ("PolicyRefused", before, checks_clients)
    assert (outcome(stack), stack.writes) == ("PolicyRefused", [])


def test_a_refused_trial_is_not_held_against_the_next_edit():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    refusing(stack, "broken")
    stack.cluster.store(on_listener("tls-shop", "Deny", cors={"allowOrigins": ["broken"]}))
    assert outcome(stack) == "PolicyRefused"
    stack.cluster.store(on_listener("tls-shop", "Deny", cors={"allowOrigins": ["mended"]}))
    stack.attach("gateway")
    assert (outcome(stack), copies(stack)) == ("onGateway", [])


@pytest.mark.parametrize(("pem", "expected"), [("", "PolicyRefused"), (ROOT["tls.crt"].decode(), "onListenerSet")])
def test_a_client_ca_is_read_before_its_policy_is_copied(pem, expected):
    stack = moved(shop(client_policy("tls-shop")))
    stack.cluster.store(manifests.manifest("v1", "ConfigMap", "gateway", "ca", data={"ca.crt": pem}))
    validation = {"caCertificateRefs": [{"kind": "ConfigMap", "name": "ca"}]}
    stack.cluster.store(client_policy("tls-shop", tls={"clientValidation": validation}))
    assert (outcome(stack), bool(stack.writes)) == (expected, bool(pem))


def test_a_grant_follows_the_edit_that_needs_it():
    def naming(secret):
        return on_listener("tls-shop", "Deny", basicAuth={"users": {"name": secret}})

    stack = moved(shop(naming("shop-tls"), tls_secret("gateway", "other", issued((HOST,)))))
    stack.cluster.store(naming("other"))
    assert outcome(stack) == "onListenerSet"
    grants = [obj["spec"]["to"] for key, obj in stack.cluster.objects.items() if key[0] == "ReferenceGrant"]
    assert grants == [[{"group": "", "kind": "Secret", "name": "other"}]]


def test_a_copy_gets_no_grant_that_its_original_lacks():
    layout = shop(on_listener("tls-shop", "Deny", basicAuth={"users": {"name": "users", "namespace": "vault"}}))
    assert (
        "no ReferenceGrant lets its basicAuth.users reach Secret vault/users" in layout.stack().up()["shop"]["message"]
    )


def test_an_original_that_selects_the_set_takes_the_place_of_its_copy():
    stack = moved(shop(on_listener("tls-shop", "Deny")), lag=2)
    seen = watch(stack)
    stack.cluster.store(selecting_sets(on_listener("tls-shop", "Deny"), namespaces={"from": "All"}))
    assert (outcome(stack), copies(stack), status(stack), seen) == ("onListenerSet", [], 403, {403})
    stack.cluster.patch(ORIGINAL, {"spec": {"authorization": {"defaultAction": "Allow"}}})
    assert (status(stack), outcome(stack), stack.writes) == (200, "onListenerSet", [])


def test_policies_on_the_routes_let_an_app_move_on_the_older_controller():
    layout = on_wildcard(on_listener("https", "Deny"))
    layout.config["apps"]["shop"]["ownPolicyKinds"] = ["SecurityPolicy"]
    stack = layout.stack(OLD)
    seen = watch(stack, SHARED_HOST)
    assert outcome(stack) == "PolicyNotPortable"
    stack.cluster.store(manifests.deny_all("shop", "mine", "HTTPRoute", "shop"))
    assert (outcome(stack), seen) == ("onListenerSet", {403})


def name_used_again(stack):
    """A chart that numbers its listeners gives the old name to another host."""
    cluster = stack.cluster
    cluster.store(tls_secret("gateway", "blog-tls", issued(("blog.lab.test",))))
    listener = manifests.https_listener("tls-shop", "blog.lab.test", "blog-tls")
    cluster.patch(GATEWAY, {"spec": {"listeners": [*cluster.objects[GATEWAY]["spec"]["listeners"], listener]}})


def test_what_names_the_old_listener_is_not_the_apps_once_another_host_has_had_the_name():
    layout = shop(on_listener("tls-shop", "Deny"))
    stack = moved(layout)
    listeners = stack.cluster.objects[GATEWAY]["spec"]["listeners"]
    name_used_again(stack)
    stack.cluster.store(layout.route("gateway", "blog", [], [layout.ref("tls-shop")], path="/api"))
    stack.cluster.store(on_listener("tls-shop", "Allow"))
    for _ in range(2):
        assert outcome(stack) == "onListenerSet"
        assert stack.cluster.model().request(443, HOST, HOST, "/api") == Reply(403, "shop/shop")
        stack.cluster.patch(GATEWAY, {"spec": {"listeners": listeners}})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("routes", ["as moved", "as first written"])
@pytest.mark.parametrize("source", ["own", "shared"])
def test_a_namespace_that_is_deployed_again_does_not_come_back_open(source, routes, seed):
    own, random = source == "own", Random(seed)
    layout = shop(on_listener("tls-shop", "Deny")) if own else on_wildcard(on_listener("https", "Deny"))
    host, first = layout.apps[0].hostname, copy.deepcopy(layout.find("HTTPRoute", "shop"))
    layout.route(layout.namespace("partner"), "api", [host], first["spec"]["parentRefs"], path="/api")
    stack = layout.stack(lag=2, random=random)
    start = specs(stack.cluster)
    assert outcome(stack) == "onListenerSet"
    deploy_again(stack, "shop", *[first] * (routes == "as first written"))
    seen = watch(stack, host)
    with suppress(Killed):
        stack.up(die_after=random.randint(1, 6))
    stack.cluster.settle()
    assert (outcome(stack), status(stack, host), seen - {None, 404}) == ("onListenerSet", 403, {403})
    assert stack.cluster.envoy.request(443, host, host, "/api") == Reply(403, "partner/api")
    stack.destroy()
    assert specs(stack.cluster) == start


def test_a_namespace_that_git_deploys_again_needs_no_commit():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    stack.cluster.patch(ROUTE, {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}})
    deploy_again(stack, "shop")
    seen = watch(stack)
    assert (outcome(stack), status(stack), seen - {None, 404}) == ("onListenerSet", 403, {403})


def test_each_host_of_an_app_keeps_its_own_guard():
    layout = shop(on_listener("tls-www", "Deny"), after=["www"])
    layout.config["apps"]["shop"] |= {"extraHostnames": ["www.lab.test"], "allowHttp1": True}
    stack = layout.stack()
    seen = watch(stack, "www.lab.test")
    all_in(stack.up(), "onListenerSet")
    deploy_again(stack, "shop")
    all_in(stack.up(), "onListenerSet")
    assert (status(stack), status(stack, "www.lab.test"), seen - {None, 404}) == (200, 403, {403})


def test_an_edit_of_the_ciphers_that_rules_out_the_key_is_not_copied():
    stack = moved(shop(client_policy("tls-shop", tls={"ciphers": ["ECDHE-ECDSA-AES128-GCM-SHA256"]})))
    stack.cluster.store(client_policy("tls-shop", tls={"ciphers": ["ECDHE-RSA-AES128-GCM-SHA256"]}))
    report = stack.up()["shop"]
    assert (report["reason"], stack.writes) == ("PolicyRefused", [])
    assert "its tls.ciphers leave clients no handshake with the ECDSA key" in report["message"]


def test_a_host_stays_down_if_its_only_guard_went_with_the_namespace():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    stack.cluster.delete(ORIGINAL)
    deploy_again(stack, "shop")
    stack.up()
    for where in ("listenerSet", "gateway", "listenerSet"):
        stack.attach(where)
        assert (outcome(stack), stack.writes, status(stack)) == ("GuardMissing", [], None)


def test_an_app_whose_set_is_gone_can_go_back():
    stack = shop(on_listener("tls-shop", "Deny")).stack()
    start = specs(stack.cluster)
    stack.up()
    deploy_again(stack, "shop")
    stack.destroy()
    assert specs(stack.cluster) == start


def test_an_app_that_is_gone_for_good_gets_no_listener_back():
    stack = moved(shop(on_listener("tls-shop", "Deny")))
    deploy_again(stack, "shop")
    stack.cluster.delete(ROUTE)
    stack.destroy()
    assert [each["name"] for each in stack.cluster.objects[GATEWAY]["spec"]["listeners"]] == ["http"]
    assert not [key for key in stack.cluster.objects if key[0] == "ConfigMap"]


@pytest.mark.parametrize(
    ("spec", "vouched", "expected"),
    [
        (None, [], "PolicyUnreadable"),
        ({"properties": {"targetRef": {}}}, ["RateLimitPolicy"], "PolicyUnreadable"),
        ({"x-kubernetes-preserve-unknown-fields": True}, [], "PolicyUnreadable"),
        ({"properties": {"schedule": {}}}, [], "onListenerSet"),
        (None, ["AuthPolicy"], "onListenerSet"),
        (None, ["authpolicies.kuadrant.io"], "onListenerSet"),
    ],
)
def test_a_kind_that_cannot_be_read_is_not_taken_to_be_absent(spec, vouched, expected):
    stack = with_foreign_kind(shop().stack(), hidden=True, spec=spec)
    stack.gateway["ignorePolicyKinds"] = vouched
    assert outcome(stack) == expected


@pytest.mark.parametrize(
    ("aim", "kinds", "more", "words"),
    [
        (target(), "'Gateway'", {}, "applies to shop.lab.test, and its CRD does not know ListenerSets"),
        (target(), "'Gateway', 'ListenerSet'", {}, "serves shop.lab.test"),
        (target("http"), "'Gateway'", {}, "serves shop.lab.test"),
        (target("tls-shop"), "'Gateway', 'XListenerSet'", {}, "CRD cannot target a ListenerSet"),
        (target("tls-shop"), "'ListenerSet'", {"apiKey": {"selector": {}}}, "its apiKey.selector may mean something"),
    ],
)
def test_another_projects_policy(aim, kinds, more, words):
    schema = {"properties": {"targetRef": {"x-kubernetes-validations": [{"rule": f"self.kind in [{kinds}]"}]}}}
    policy = manifests.manifest(AUTH_POLICY.api_version, "AuthPolicy", "gateway", "sso", spec={"targetRef": aim} | more)
    assert words in with_foreign_kind(shop(policy).stack(), spec=schema).up()["shop"]["message"]


def patch(name, gateway="shared", type_="listener.v3.Listener", **operation):
    one = {"type": f"type.googleapis.com/envoy.config.{type_}", "name": name, "operation": {"op": "add"} | operation}
    spec = {"type": "JSONPatch", "targetRef": target(name=gateway), "jsonPatches": [one]}
    return manifests.manifest(ENVOY, "EnvoyPatchPolicy", "gateway", "patch", spec=spec)


@pytest.mark.parametrize(
    ("policy", "held"),
    [
        (patch("gateway/shared/tls-first", path="/filter_chains/0/filters/0"), False),
        (patch("gateway/shared/tls-first", path="/filter_chains/1/filters/0"), True),
        (patch("gateway/shared/tls-first", path="/filter_chains/2/filters/0"), True),
        (patch("tcp-443", jsonPath="$.filter_chains[2]", path="/filters/0"), True),
        (patch("tcp-443", jsonPath="$.filter_chains", path="/2/filters/0"), True),
        (patch("tcp-443", jsonPath="$['filter_chains'][-1]"), True),
        (patch("tcp-443", jsonPath="$.filter_chains[*].filters[2]"), False),
        (patch("gateway/shared/http", path="/filter_chains/2"), False),
        (patch("gateway/other/https", "other", path="/filter_chains/2"), False),
        (patch("gateway/shared/tls-shopping", path="/virtual_hosts/0"), False),
        (patch("gateway/shop-tls", type_="tls.v3.Secret", path="/tls_certificate"), True),
    ],
)
def test_a_patch_that_would_land_elsewhere_holds_the_app(policy, held):
    stack = shop(policy, before=["first"], after=["last"]).stack()
    assert isinstance(getattr(stack.preview()["shop"].step, "fix", None), str) == held


def test_a_patch_that_names_the_set_keeps_the_app_there():
    stack = moved(shop())
    stack.cluster.store(patch(f"gateway/shared/shop/{HOST}/certshift", path="/virtual_hosts/0"))
    stack.attach("gateway")
    assert (outcome(stack), stack.writes) == ("PolicyNotPortable", [])


def socket_of(model):
    """Envoy Gateway's rule, apart from the product's."""
    first = next(each for each in model.listeners if each.port == 443 and not each.fault)
    found = [obj for key, obj in model.objects.items() if key[0] == "ClientTrafficPolicy"]
    scopes = [(first.owner, first.name), (model.gateway, None)]
    governing = (each for scope in scopes for each in found if model.aims_at(each, *scope))
    return next((each["spec"].get("tcpKeepalive") for each in governing), None)


@pytest.mark.parametrize(
    ("kept_alive", "staying", "held"),
    [
        ("a", "", "a"),
        ("ab", "c", "b"),
        ("ab", "a", ""),
        ("b", "b", "a"),
        ("c", "c", "b"),
        ("ac", "b", "a"),
        ("b", "", ""),
        ("ab", "", ""),
        ("abc", "", ""),
        ([None], "", ""),
    ],
)
def test_the_ports_socket_never_changes(kept_alive, staying, held):
    layout = Layout()
    for name in "abc":
        layout.app(name)
    layout.objects += [client_policy(name and f"tls-{name}", **KEEPALIVE) for name in kept_alive]
    layout.config["apps"].pop(staying, None)
    stack = layout.stack()
    cluster, seen = stack.cluster, [socket_of(stack.cluster.model())]
    cluster.on_write = lambda: seen.append(socket_of(cluster.model()))
    assert outcomes(stack.up()) == {name: "PortWouldChange" if name == held else "onListenerSet" for name in stack.apps}
    stack.destroy()
    assert seen == seen[:1] * len(seen)


@pytest.mark.parametrize("seed", range(8))
def test_the_oldest_set_has_the_ports_settings_in_whichever_order_the_writes_land(seed):
    layout = Layout()
    for name in ("x", "y", "a"):
        layout.app(name)
    layout.objects += [client_policy(f"tls-{name}", **KEEPALIVE) for name in "xy"]
    stack, made = layout.stack(lag=seed % 3, random=Random(seed)), {}
    stack.admission = lambda write: made.setdefault(describe(write.obj), stack.cluster.now)
    assert outcomes(stack.up()) == dict.fromkeys("xya", "onListenerSet")
    # On a real cluster, a set of the same second would come first by its name.
    assert made["ListenerSet a/a.lab.test"] - made["ListenerSet x/x.lab.test"] >= timedelta(seconds=1)


def test_a_listener_does_not_return_ahead_of_a_set_with_other_socket_settings():
    layout = Layout()
    for name in ("first", "shop"):
        layout.app(name)
    layout.config["apps"], later = {"first": layout.config["apps"]["first"]}, layout.config["apps"]["shop"]
    stack = moved(layout)
    stack.apps["shop"] = later
    stack.up()
    stack.cluster.store(client_policy("tls-shop", **KEEPALIVE))
    stack.up()
    stack.apps["shop"]["attach"] = "gateway"
    assert (outcome(stack), stack.writes) == ("PortWouldChange", [])


def new_apps(names):
    """Each on a set, in this order, on a Gateway that has no listener of its own on their port."""
    layout = layout_of("shop")
    entry = layout.config["apps"].pop("shop")
    layout.listeners[:] = [each for each in layout.listeners if each["port"] != 443]
    stack = layout.stack()
    stack.config["allowDelete"] = [f"apps.{name}" for name in names]
    for name in names:
        stack.apps[name] = entry | {"hostname": f"{name}.lab.test", "service": {"name": name}}
        all_in(stack.up(), "onListenerSet")
    return stack


def keep_alive(stack, name):
    spec = {"targetRefs": [target("certshift", "ListenerSet", f"{name}.lab.test")]} | KEEPALIVE
    stack.cluster.store(manifests.manifest(ENVOY, "ClientTrafficPolicy", "shop", name, spec=spec))


@pytest.mark.parametrize(
    ("kept_alive", "deleted", "heir"),
    [("a", "a", "b"), ("ab", "ab", "c"), ("ab", "a", ""), ("ab", "b", ""), ("a", "b", ""), ("a", "abc", "")],
)
def test_deleting_new_apps_never_changes_the_socket_under_another_host(kept_alive, deleted, heir):
    stack, seen = new_apps("abc"), []
    for name in kept_alive:
        keep_alive(stack, name)
    for name in deleted:
        del stack.apps[name]

    def note():
        model = stack.cluster.model()
        seen.extend([socket_of(model)] if any(each.port == 443 for each in model.listeners) else [])

    stack.cluster.on_write = note
    if heir:
        with pytest.raises(CannotRemoveError, match=rf"PortWouldChange.*Fix: give listener certshift .*/{heir}\.lab"):
            stack.up()
        keep_alive(stack, heir)
    stack.up()
    sets = {key[2][0] for key in stack.cluster.objects if key[0] == "ListenerSet"}
    assert (sets, {str(each) for each in seen}) == (set(stack.apps), {str(KEEPALIVE["tcpKeepalive"])})


def test_deleting_a_new_app_does_not_hand_a_patch_to_another_host():
    stack = new_apps("abc")
    stack.cluster.store(patch("tcp-443", path="/filter_chains/1/filters/0"))
    del stack.apps["c"]
    stack.up()
    del stack.apps["a"]
    with pytest.raises(CannotRemoveError, match="by a filter chain's index on port 443"):
        stack.up()
    assert stack.writes == []
