"""The fix of each hold, carried out as it is worded, lifts the hold and neither opens a host nor takes one down."""

import copy
import re
import shlex
from datetime import timedelta

import pytest
import yaml

from certshift.engine.run import CannotRemoveError
from certshift.kube.objects import encode_data
from certshift.probes.https import Answer
from certshift_lab import manifests
from tests.support import hold_reasons, policies
from tests.support.envoy_model import NEW, key_of
from tests.support.envoy_status import conditions
from tests.support.fake_acme import acme_issuer
from tests.support.fake_cluster import ROOT, issued, policy_crd, tls_secret
from tests.support.fake_ingress import IngressLayout, gateway_status
from tests.support.layouts import Layout
from tests.support.moves import GATEWAY, HOST, ROUTE, SET, layout_of, reply
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic
from tests.unit.gateway import test_holds as holds
from tests.unit.ingress import test_moves as ingresses

EXAMPLES = {each.id: each.values for each in holds.UNTOUCHED + holds.UNDONE}
ADVICE = {}
GUARD = ("SecurityPolicy", "gateway", "deny-tls-shop")
UNGUARDED = (
    "polic",
    "patch",
    "edit_",
    "again",
    "copy_",
    "after_the_switch",
    "gets_through",
    "by_hand",
    "redirect",
    "proxy",
)
"""Examples that bring their own guards. In all others, a policy on the old listener shuts the host."""


def advice(words, *examples):
    """The function does what the fix with these words says. The cluster catches up wherever it yields."""

    def add(follow):
        assert set(examples) <= EXAMPLES.keys()
        ADVICE.update(dict.fromkeys(examples, (words, follow)))
        return follow

    return add


class Case:
    def __init__(self, name):
        self.layout = layout = Layout()
        layout.app("shop")
        if not any(word in name for word in UNGUARDED):
            layout.deny_listener("tls-shop")
        self.stack = EXAMPLES[name][0](layout) or layout.stack()
        self.cluster, self.objects = self.stack.cluster, self.stack.cluster.objects
        self.cluster.settle()
        self.report = self.stack.up()["shop"]
        self.app, self.fix = self.stack.apps["shop"], self.report["message"].rpartition(" Fix: ")[2]
        self.cluster.settle()
        self._hosts = sorted({HOST, *(each.hostname for each in layout.apps)})
        self._before = self._answers()
        self.cluster.on_write, self.cluster.on_configure = lambda: None, self._judge

    def _answers(self):
        asks = [(443, host, host) for host in self._hosts] + [(80, None, host) for host in self._hosts]
        paths = ("/", "/shop/admin")
        return {(ask[0], ask[2], path): self.cluster.envoy.request(*ask, path).status for ask in asks for path in paths}

    def _judge(self):
        now = self._answers()
        for (port, host, path), status in now.items():
            was, without_tls = self._before[port, host, path], self.app.get("tls") == "disabled" and port == 443
            assert not (status == 200 and self._before[443, host, path] == 403), f"{host}:{port}{path} is open"
            assert was in (None, 404) or status not in (None, 404) or without_tls, f"{host}:{port}{path} is down"

    def store(self, *objects):
        for obj in objects:
            self.cluster.store({key: value for key, value in obj.items() if key != "status"})

    def edit(self, key, **spec):
        self.cluster.patch(key, {"spec": spec})

    @property
    def listeners(self):
        return copy.deepcopy(self.objects[GATEWAY]["spec"]["listeners"])

    def copy_route(self, key, name, **spec):
        route = self.objects[key]
        self.store(manifests.manifest(route["apiVersion"], key[0], key[1], name, spec=route["spec"] | spec))


def setting(words, *examples, on="app", **keys):
    @advice(words, *examples)
    def follow(case):
        (case.app if on == "app" else case.stack.gateway).update(keys)


setting("correct its namespace and name", "gateway_misspelt", on="gateway", name="shared")
setting("correct the name", "namespace_misspelt", namespace="shop")
setting("give the app a port", "two_ports", port=8443)
setting("set allowUntestedController", "another_controller", on="gateway", allowUntestedController=True)
setting("probe.statusOnly", "gateway_out_of_reach", "address_of_a_cdn", on="gateway", probe={"statusOnly": True})
setting("correct the hostname", "gateway_never_served_it", hostname=HOST)
setting("set allowDnsChange on the app", "external_dns_out_of_sight", allowDnsChange=True)
setting("keep the app on its ListenerSet", "listener_name_reused", attach="listenerSet")
setting("leave the app", "listener_with_an_unknown_field", "patch_by_name", attach="gateway")
setting("use certificate.certManager", "secret_of_the_annotation", certificate={"certManager": {"issuer": "lab"}})
setting("keep the old type of key", "key_that_no_cipher_fits", certificate={"certManager": {"issuer": "lab"}})


@advice("raise certshift:timeout", "drain_outlasts_the_run")
def raise_timeout(case):
    case.stack.config["timeout"] = "20m"


@advice("ignoreOtherWriters", "route_of_a_controller", "listener_of_an_operator")
def stop_the_writer(case):
    case.app["ignoreOtherWriters"] = True


@advice("leave the app out of", "host_passed_through", "app_of_another_stack")
def leave_out(case):
    case.stack.apps.clear()


@advice("create it", "owner_gone")
def make_owner(case):
    case.store(manifests.manifest("v1", "ConfigMap", "shop", "gone"))


@advice("remove listener own, which loses to the Gateway's", "rival_set")
@advice("delete that set, which serves nothing now", "refused_set_in_the_namespace")
def delete_set(case):
    case.cluster.delete(("ListenerSet", "shop", "theirs"))


@advice("delete it once nothing uses it", "secret_in_the_way")
def delete_secret(case):
    case.cluster.delete(("Secret", "shop", f"{HOST}-listener-tls"))


@advice("hand that object over", "set_made_by_hand")
def hand_over(case):
    *command, kind, name, one, two, three = shlex.split(re.search("`(.+)`", case.fix)[1])
    assert (command, kind, name) == (["kubectl", "label", "--overwrite", "--namespace", "shop"], "listenerset", HOST)
    case.cluster.patch(SET, {"metadata": {"labels": dict(each.split("=") for each in (one, two, three))}})


@advice("label the namespace to match", "selector_on_labels")
def label_namespace(case):
    case.cluster.patch(("Namespace", "", "shop"), {"metadata": {"labels": {"tier": "public"}}})


def run_image(case, name, image, *arguments):
    containers = [{"image": image, "args": list(arguments)}]
    case.edit(("Deployment", "gateway", name), template={"spec": {"containers": containers}})


@advice("upgrade to Envoy Gateway 1.8.4 or later", "old_controller")
def upgrade_controller(case):
    run_image(case, "envoy-gateway", "envoyproxy/gateway:v1.9.1")


@advice("run version 0.21 or later with --gateway-listener-sets", "external_dns_too_old")
def upgrade_external_dns(case):
    run_image(case, "dns", "external-dns:v0.21.0", "--source=gateway-httproute", "--gateway-listener-sets")


@advice("or upgrade to Envoy Gateway 1.9", "merged_policy_on_the_older_controller")
def upgrade_crds(case):
    case.cluster.version = NEW
    case.store(policy_crd("securitypolicies", NEW))


@advice("whose allowedRoutes select no namespace", "only_listener")
def add_idle_listener(case):
    nobody = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"no": "body"}}}}
    case.edit(GATEWAY, listeners=[*case.listeners, manifests.http_listener() | {"allowedRoutes": nobody}])


@advice("restore or repair it", "record_damaged")
def repair_record(case):
    case.cluster.patch(ROUTE, {"metadata": {"annotations": {"certshift.io/route": None}}})


@advice("move that listener and its routes to the Gateway", "set_has_the_teams_listener")
def move_listener(case):
    own, theirs = case.objects[SET]["spec"]["listeners"]
    case.edit(GATEWAY, listeners=[*case.listeners, theirs | {"name": "shop-http"}])
    yield
    case.edit(SET, listeners=[own])


@advice(
    "give each of the app's routes a SecurityPolicy that does the same",
    *("listener_policy_on_the_older_controller", "policy_lost_without_tls"),
)
def guard_the_routes(case):
    case.store(manifests.deny_all("shop", "mine", "HTTPRoute", "shop"))
    yield
    case.app["ownPolicyKinds"] = ["SecurityPolicy"]


@advice("keep its targets and add `targetSelectors", "policy_with_a_local_reference", "edit_that_cannot_be_copied")
def select_the_set(case):
    (original,) = (key for key in case.objects if key[:2] == ("SecurityPolicy", "gateway"))
    case.edit(original, **yaml.safe_load(re.search("`(.+)`", case.fix)[1]))


@advice("have a SecurityPolicy like this host's present one decide on listener tls-shop", "policy_only_on_the_set")
def guard_the_listener(case):
    case.store(policies.on_listener("tls-shop", "Deny"))


@advice("out of its targets until the app has moved", "policy_that_waits_for_the_set")
def aim_later(case):
    waiting = case.objects["SecurityPolicy", "shop", "mine"]
    case.cluster.delete(key_of(waiting))
    yield
    case.stack.up()
    case.store(waiting)


@advice("grant the right to get, list and watch authpolicies.kuadrant.io", "policy_kind_that_may_not_be_listed")
def grant_right(case):
    case.stack.hidden = ()


@advice("and then list SecurityPolicy in the app's ownPolicyKinds", "policy_that_a_copy_outranks")
def hand_to_the_team(case):
    case.app["ownPolicyKinds"] = ["SecurityPolicy"]


@advice("first aim a SecurityPolicy like it at that ListenerSet", "namespace_deployed_again_without_its_policy")
def guard_the_set(case):
    case.store(manifests.deny_all("shop", "again", "ListenerSet", HOST))
    yield
    seen = set()
    case.cluster.on_configure = lambda: seen.add(case.cluster.envoy.request(443, HOST, HOST).status)
    case.stack.up()
    assert seen - {None, 404} == {403}


@advice("give listener tls-blog the same tcpKeepalive as tls-shop", "socket_settings_on_the_first_listener")
def same_socket(case):
    case.store(policies.client_policy("tls-blog", **policies.KEEPALIVE))


@advice("give /shop/admin a route of its own with the same policies", "guarded_path_under_an_open_one")
def split_paths(case):
    key = "HTTPRoute", "shop", "guarded"
    (rule,) = case.objects[key]["spec"]["rules"]
    case.store(manifests.deny_all("shop", "admin", "HTTPRoute", "admin"))
    yield
    case.copy_route(key, "admin", rules=[rule | {"matches": rule["matches"][1:]}])
    yield
    case.edit(key, rules=[rule | {"matches": rule["matches"][:1]}])


@advice("First give each other listener that they serve a copy", "canary_beside_a_route_on_port_80")
def route_for_each_listener(case):
    key = "HTTPRoute", "shop", "canary"
    case.copy_route(key, "canary-http", parentRefs=[case.layout.ref("http")])
    yield
    case.edit(key, parentRefs=[case.layout.ref("tls-shop")])


@advice("give some of its other parents a copy of the route", "route_full_of_parents")
def split_parents(case):
    refs = case.objects[ROUTE]["spec"]["parentRefs"]
    case.copy_route(ROUTE, "far", parentRefs=refs[16:])
    yield
    case.edit(ROUTE, parentRefs=refs[:16])


def guard_http(case, name):
    case.edit(GUARD, targetRefs=[policies.target("tls-shop"), policies.target(name)])


@advice("attach the app's routes to listener http too, and then take the host off", "redirect_without_tls")
def end_redirect(case):
    case.edit(ROUTE, parentRefs=[case.layout.ref("tls-shop"), case.layout.ref("http")])
    yield
    case.cluster.delete(("HTTPRoute", "shop", "redirect"))


@advice("aim the policies of its HTTPS listener at a new name too", "nowhere_to_go_without_tls")
def add_http_listener(case):
    guard_http(case, "shop-http")
    yield
    case.edit(GATEWAY, listeners=[*case.listeners, manifests.http_listener("shop-http") | {"hostname": HOST}])


@advice("correct", "issuer_misspelt")
@advice("choose another certificate", "change_to_a_strange_issuer")
def name_the_issuer(case):
    case.stack.config["issuers"]["lab"]["existing"]["name"] = manifests.ISSUER


@advice("create it", "secret_absent")
@advice("make it kubernetes.io/tls", "secret_opaque")
@advice("choose another certificate", "secret_from_a_strange_ca")
@advice("", "secret_empty", "secret_with_another_key", "secret_for_another_host", "secret_expired")
def store_a_good_secret(case):
    case.store(tls_secret("shop", "mine", issued((HOST,))))


@advice("restore the CA's Secrets from a backup", "private_ca_lost")
def restore_the_ca(case):
    """The fake cluster's CA is its own intermediate."""
    case.store(*(tls_secret("cert-manager", f"lab-ca-{name}", ROOT) for name in ("root-1", "intermediate-1-1")))
    case.edit(("ClusterIssuer", "", "lab-ca"), ca={"secretName": "lab-ca-intermediate-1-1"})


@advice("wait", "secret_of_the_future")
@advice("again", "no_order_left")
def wait(case):
    case.cluster.now += timedelta(days=8 if case.report["reason"] == "RateLimited" else 3)


@advice("solver", "solver_for_another_zone", "solver_behind_a_route_to_an_ingress_controller")
def add_solver(case):
    case.store(acme_issuer({"dns01": {}}))


@advice("set tls.alpnProtocols in a ClientTrafficPolicy for the Gateway", "overlapping_certificates")
def keep_http2(case):
    case.store(policies.client_policy(None, tls={"alpnProtocols": ["h2", "http/1.1"]}))


@advice("repair that listener", "old_secret_missing")
def restore_secret(case):
    case.store(tls_secret("gateway", "shop-tls", issued((HOST,))))


@advice("repair the route", "route_refused")
def repair_route(case):
    case.edit(ROUTE, rules=[rule | {"name": "mended"} for rule in case.objects[ROUTE]["spec"]["rules"]])


@advice("move another app to a ListenerSet first", "gateway_filled_since")
def make_room(case):
    case.edit(GATEWAY, listeners=case.listeners[:-1])


@advice("renew", "old_secret_now_serves_another_host")
def renew_old_secret(case):
    data = encode_data(issued((HOST, "blog.lab.test")))
    case.cluster.patch(("Secret", "gateway", "shop-tls"), {"data": data})


@advice("repair", "issuer_broken", "set_cannot_use_its_secret", "copy_refused")
@advice("remove the cause", "issuance_fails")
@advice("check that the Gateway's controller runs", "controller_ignores_sets")
@advice("see that condition", "set_refused_by_the_controller")
@advice("lift what refuses the write", "webhook_keeps_the_listener")
@advice("webhook", "webhook_resets_the_route")
@advice("timeout", "wait_outlasts_the_timeout")
@advice("find what differs", "errors_after_the_switch", "http2_lost_after_the_switch")
@advice("proxy", "proxy_keeps_its_first_configuration")
def end_the_fault(case):
    """These faults are in the stand-ins themselves."""
    cluster = case.cluster
    cluster.amend_status, cluster.mutate = (lambda key, status: status), (lambda obj: obj)
    case.stack.admission = lambda write: None
    vars(cluster).pop("answer", None)
    case.edit(ROUTE, rules=[rule | {"name": "mended"} for rule in case.objects[ROUTE]["spec"]["rules"]])


@pytest.mark.parametrize("name", ADVICE)
def test_following_the_fix_lifts_the_hold_and_does_no_harm(name):
    words, follow = ADVICE[name]
    case = Case(name)
    assert (case.report["reason"], words in case.fix) == (EXAMPLES[name][1], True), case.report
    for _ in follow(case) or ():
        case.cluster.settle()
    case.cluster.settle()
    reports = case.stack.up()
    case.cluster.settle()
    assert "held" not in [each["state"] for each in reports.values()], reports


def test_the_fix_of_a_stopped_wave():
    layout = layout_of("first", "shop", "blog")
    del layout.config["apps"]["first"]
    layout.config["gateways"]["public"]["waveSize"] = 1
    stack = holds.errors_after_the_switch(layout)
    assert stack.up()["blog"]["message"].endswith("Fix: mend that app first.")
    Traffic(layout, stack.cluster)
    del stack.cluster.answer
    stack.cluster.patch(ROUTE, {"spec": {"rules": [{"name": "mended", "backendRefs": [{"name": "shop"}]}]}})
    stack.cluster.settle()
    all_in(stack.up(), "onListenerSet")


def test_the_fixes_of_a_new_app():
    stack = holds.new_app(layout_of("shop"))
    stack.cluster.answer = lambda probe: Answer(error="timed out")
    assert "probe.statusOnly" in stack.up()["shop"]["message"]
    stack.gateway["probe"] = {"statusOnly": True}
    all_in(stack.up(), "onListenerSet")
    entry = stack.apps.pop("shop")
    with pytest.raises(CannotRemoveError, match="Fix: put the entry back in the stack"):
        stack.up()
    stack.apps["shop"] = entry
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "onListenerSet"}, [])
    assert reply(stack, "new.lab.test").status == 200


def test_the_fix_of_a_gateway_that_is_not_accepted():
    stack = layout_of("shop").stack()
    cluster = stack.cluster
    cluster.set_status(GATEWAY, {"conditions": conditions(cluster.objects[GATEWAY], Accepted="InvalidParameters")})
    stack.apps.clear()
    stack.up()
    assert stack.reports["gateways"]["public"]["message"].endswith("Fix: repair what that condition names.")
    cluster.patch(GATEWAY, {"spec": {"infrastructure": {}}})
    cluster.settle()
    stack.up()
    assert (stack.reports["gateways"]["public"]["state"], reply(stack).status) == ("ready", 200)


def test_the_fixes_of_a_release():
    layout = layout_of("shop")
    layout.deny_listener("tls-shop")
    stack = layout.stack()
    Traffic(layout, stack.cluster)
    while "certshift.io/route" not in stack.cluster.objects[ROUTE]["metadata"].get("annotations", {}):
        with pytest.raises(Killed):
            stack.up(die_after=1)
    entry, stack.config["release"] = stack.apps.pop("shop"), ["apps.shop"]
    with pytest.raises(CannotRemoveError, match=r"\(Unfinished\).* Fix: keep it in the stack until"):
        stack.up()
    stack.apps["shop"], stack.config["release"] = entry, []
    all_in(stack.up(), "onListenerSet")
    stack.config["release"] = ["gateways.public"]
    with pytest.raises(CannotRemoveError, match=r"\(StillUsed\).* Fix: release apps\.shop too"):
        stack.up()
    stack.config["release"].append("apps.shop")
    stack.up()
    assert reply(stack).status == 403


def refuse_policies(layout):
    stack = layout.stack()
    cluster = stack.cluster

    def refused(key, status):
        said = {"ancestors": [{"conditions": conditions(cluster.objects[key], Accepted="Invalid")}]}
        return said if key[0] == "SecurityPolicy" else status

    cluster.amend_status = refused
    return stack


@pytest.mark.parametrize(
    ("arrange", "reason"),
    [
        (ingresses.with_snippet, "NotConvertible"),
        (ingresses.misspelt, "IngressNotFound"),
        (ingresses.of_another_controller, "IngressControllerUnknown"),
        (ingresses.without_service, "ServiceNotFound"),
        (refuse_policies, "ConversionRefused"),
    ],
)
def test_correcting_what_holds_an_ingress_never_opens_its_guarded_path(arrange, reason):
    layout, correct = IngressLayout(), IngressLayout()
    stack = arrange(layout) or layout.stack()
    seen = ingresses.watch_guard(stack)
    assert stack.up()["shop"]["reason"] == reason
    stack.apps["shop"], stack.cluster.amend_status = correct.entry, lambda key, status: status
    for obj in (correct.main, correct.find("Service", "web")):
        stack.cluster.store(obj)
    stack.cluster.settle()
    assert (stack.up()["shop"]["state"], gateway_status(stack.cluster, "/admin"), 200 in seen) == ("onBoth", 403, False)


def test_every_hold_has_its_fix_followed():
    above = {"WaveStopped", "NotAnswering", "DeleteNotAllowed", "GatewayNotReady", "Unfinished", "StillUsed"}
    above |= {"NotConvertible", "IngressNotFound", "IngressControllerUnknown", "ServiceNotFound", "ConversionRefused"}
    above |= {"WouldBeOpen", "AnswersDiffer", "IngressPartlyGone", "DnsOnIngress"}  # In tests/unit/ingress.
    above |= {"ClientsDoNotTrustRoot"}  # In tests/lab/test_ca_rotation.py, with real clients.
    assert hold_reasons.holds() - {EXAMPLES[name][1] for name in ADVICE} - above == set()
