"""A host's way from its Ingresses to a ListenerSet, through the real loop on the fake cluster."""

import copy
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from certshift.adopt.draft import draft_stack
from certshift.engine.run import CannotRemoveError
from certshift.errors import InputError
from certshift.export.manifests import export
from certshift.gateway.observe.topology import Parent
from certshift.gateway.spec.model import AppSpec
from certshift.planning import World
from certshift.probes.https import Answer, HttpsProbe
from certshift_lab import manifests
from certshift_lab.ingress import PREFIX
from tests.support.envoy_model import OLD
from tests.support.envoy_status import ADDRESS, conditions
from tests.support.fake_ingress import ALLOW, OLD_ADDRESS, IngressLayout, gateway_status
from tests.support.ingresses import HOST, ingress, opaque, sha
from tests.support.runs import Killed

MAIN, ADMIN, CERTIFICATE = (
    ("Ingress", "shop", "shop"),
    ("Ingress", "shop", "admin"),
    ("Certificate", "shop", "shop-tls"),
)
HIDDEN = "external-dns.alpha.kubernetes.io/controller"
BOTH = ("--source=ingress", "--source=gateway-httproute")


def contents(stack):
    found = stack.cluster.objects.items()
    kept = ("annotations", "ownerReferences")
    return {key: (obj.get("spec"), *(obj["metadata"].get(each) or None for each in kept)) for key, obj in found}


def routes(stack):
    return [obj for key, obj in stack.cluster.objects.items() if key[0] == "HTTPRoute"]


def is_hidden(stack):
    (hidden,) = {HIDDEN in route["metadata"]["annotations"] for route in routes(stack)}
    return hidden


def up(stack):
    return stack.up()["shop"]


def on_both(layout=None, **options):
    stack = (layout or IngressLayout()).stack(**options)
    assert (report := up(stack))["state"] == "onBoth", report
    return stack


def delete_ingresses(stack):
    stack.dns[HOST] = {ADDRESS}
    for key in (MAIN, ADMIN):
        stack.cluster.delete(key)


def watch_guard(stack, path="/admin"):
    seen = set()
    stack.cluster.on_configure = lambda: seen.add(gateway_status(stack.cluster, path))
    return seen


@pytest.mark.parametrize("addresses", [{OLD_ADDRESS}, {OLD_ADDRESS, ADDRESS}])
@pytest.mark.parametrize("fix", ["change the record", "apply them again"])
def test_deleting_the_ingresses_before_dns_has_moved_is_critical(addresses, fix):
    layout = IngressLayout()
    layout.ingress({"/": "web"}, {}, "blog", host="blog.lab.test")
    stack = on_both(layout)
    delete_ingresses(stack)
    stack.dns[HOST] = addresses
    report = up(stack)
    assert (report["reason"], report["critical"]) == ("DnsOnIngress", True)
    assert f"at {OLD_ADDRESS}. Fix: set the record for {HOST} to A {ADDRESS}" in report["message"]
    assert (gateway_status(stack.cluster, "/"), gateway_status(stack.cluster, "/admin")) == (200, 403)
    if fix == "change the record":
        stack.dns[HOST] = {ADDRESS}
    else:
        for each in (layout.main, layout.admin):
            stack.cluster.store(each)
    assert up(stack)["state"] == ("onListenerSet" if fix == "change the record" else "onBoth")


def test_a_name_that_leads_to_a_cdn_does_not_keep_the_move_from_ending():
    layout = IngressLayout()
    layout.ingress({"/": "web"}, {}, "blog", host="blog.lab.test")
    stack = on_both(layout)
    delete_ingresses(stack)
    stack.dns[HOST] = {"198.51.100.7"}
    assert up(stack)["state"] == "onListenerSet"


@pytest.mark.parametrize("source", [{"secretName": "shop-tls"}, {"certManager": {"issuer": "lab"}}])
def test_the_whole_way_keeps_the_certificate_and_never_writes_an_ingress(source):
    layout = IngressLayout()
    layout.entry["certificate"] = source
    stack = layout.stack()
    written = []
    stack.admission = lambda write: written.append(write.kind.name)
    assert "In force before any route has a backend: address lists." in stack.preview()["shop"].preview
    report = up(stack)
    assert (report["state"], report["reason"], report["probed"]) == ("onBoth", "AwaitingDns", True)
    assert f"Next, set the record for {HOST} to A {ADDRESS}." in report["message"]
    assert (up(stack), stack.writes) == (report, [])
    stack.dns[HOST] = {ADDRESS, OLD_ADDRESS}
    assert "DNS leads to both" in up(stack)["message"]
    stack.dns[HOST] = {ADDRESS}
    assert up(stack)["reason"] == "IngressCanGo"
    kept = stack.cluster.objects[
        "Certificate", "shop", "shop-tls" if "secretName" in source else f"{HOST}-listener-tls"
    ]
    assert not kept["metadata"].get("ownerReferences")
    delete_ingresses(stack)
    made = [route["spec"] for route in routes(stack)]
    assert up(stack)["state"] == "onListenerSet"
    exported = yaml.safe_load_all(
        export(World(stack.view(), stack.cluster.now, intents=stack.deployed)).files["apps/shop.yaml"]
    )
    specs = {(each["kind"], "shop", each["metadata"]["name"]): each["spec"] for each in exported}
    wanted = {
        key: obj["spec"] for key, obj in stack.cluster.objects.items() if key[0] == "HTTPRoute" or "Policy" in key[0]
    }
    assert len(wanted) == 12 and wanted.items() <= specs.items()
    del layout.entry["fromIngress"]
    assert (up(stack)["state"], stack.writes) == ("onListenerSet", [])
    assert ([route["spec"] for route in routes(stack)], stack.cluster.issuances) == (made, [])
    assert "Ingress" not in written
    with pytest.raises(CannotRemoveError, match="the only routes of"):
        stack.destroy()
    stack.config["allowDelete"] = ["shop"]
    stack.destroy()
    assert not [key for key in stack.cluster.objects if key[0] in ("HTTPRoute", "ListenerSet") or "Policy" in key[0]]


def test_export_names_the_secret_with_the_users_that_it_leaves_out():
    layout = IngressLayout()
    layout.add(opaque("users", {"auth": b"ann:" + sha("right")}))
    layout.annotate(auth_type="basic", auth_secret="users", whitelist_source_range="10.0.0.0/8")
    stack = on_both(layout)
    delete_ingresses(stack)
    up(stack)
    (sentence,) = export(World(stack.view(), stack.cluster.now, intents=stack.deployed)).left_out
    assert sentence.startswith(f"Secret shop/{HOST}-") and "basic auth" in sentence


@pytest.mark.parametrize("seed", [1, 4])
def test_killed_every_few_writes_it_never_opens_a_guarded_path_and_leaves_nothing(seed):
    stack = IngressLayout().stack(lag=2, seed=seed)
    before, seen = contents(stack), watch_guard(stack)
    for run in (stack.up, stack.destroy):
        for _ in range(60):
            with suppress(Killed):
                run(die_after=seed + 1)
                break
            stack.cluster.settle()
        assert run != stack.up or stack.reports["apps"]["shop"]["state"] == "onBoth"
    stack.cluster.settle()
    assert 403 in seen and 200 not in seen
    assert contents(stack) == before


@pytest.mark.parametrize("seed", [0])
def test_edits_of_the_ingresses_are_followed_with_no_failed_request(seed):
    stack = on_both(lag=2, seed=seed)
    seen = set()
    stack.cluster.on_configure = lambda: seen.add(
        tuple(gateway_status(stack.cluster, each) for each in ("/", "/admin"))
    )
    stack.cluster.patch(MAIN, {"metadata": {"annotations": {f"{PREFIX}proxy-body-size": "0"}}})
    stack.cluster.patch(ADMIN, {"spec": ingress({"/admin": "web", "/new": "api"})["spec"]})
    assert up(stack)["state"] == "onBoth"
    assert (seen, gateway_status(stack.cluster, "/new"), len(routes(stack))) == ({(200, 403)}, 403, 4)
    assert sum("requestBuffer" in str(obj.get("spec")) for obj in stack.cluster.objects.values()) == 1


def test_a_guard_that_shows_only_in_the_answers_closes_the_routes_until_it_is_converted():
    stack = IngressLayout().stack()
    stack.old_answers["/"] = Answer(401)
    report = up(stack)
    assert report["reason"] == "WouldBeOpen"
    assert f"To GET https://{HOST}/, the Ingress answers 401, and the Gateway answers 200" in report["message"]
    stack.cluster.settle()
    assert gateway_status(stack.cluster, "/") == 500
    assert (up(stack), stack.writes) == (report, [])
    stack.old_answers.clear()
    assert up(stack)["state"] == "onBoth"


def test_a_difference_holds_in_preview_too_until_its_path_is_accepted():
    layout = IngressLayout()
    stack = layout.stack()
    stack.old_answers["/ADMIN"] = Answer(500, "h2", "another certificate")
    assert f"GET https://{HOST}/ADMIN, the Ingress answers 500" in up(stack)["message"]
    assert stack.preview()["shop"].step.reason == "AnswersDiffer"
    layout.entry["acceptDifferences"] = ["/ADMIN"]
    assert "the Ingress serves a certificate that is not in its Secret" in up(stack)["message"]
    stack.old_answers["/ADMIN"] = Answer(
        500, "h2", stack.cluster.answer(HttpsProbe(OLD_ADDRESS, 443, HOST)).fingerprint
    )
    assert up(stack)["state"] == "onBoth"


@pytest.mark.parametrize(
    ("answer", "reason", "words"),
    [
        (Answer(error="connection refused"), "AnswersDiffer", "(connection refused), at its address 2001:db8::1"),
        (Answer(error="no network", out_of_reach=True), "AwaitingDns", "same answers, but not at 2001:db8::1"),
    ],
)
def test_every_address_of_the_gateway_is_compared(answer, reason, words):
    stack = IngressLayout().stack()
    cluster, usual = stack.cluster, stack.cluster.answer
    both = {"addresses": [{"value": ADDRESS}, {"value": "2001:db8::1"}]}
    cluster.amend_status = lambda key, status: status | both if key[0] == "Gateway" else status
    cluster.answer = lambda probe: answer if getattr(probe, "address", "") == "2001:db8::1" else usual(probe)
    report = up(stack)
    assert (report["reason"], words in report["message"]) == (reason, True), report


def with_snippet(layout):
    layout.annotate(server_snippet="deny all;")


def with_global_guard(layout):
    layout.find("ConfigMap", "ingress-nginx-controller")["data"]["block-user-agents"] = "bot"


def misspelt(layout):
    layout.entry["fromIngress"] = "typo"


def of_another_controller(layout):
    layout.main["spec"]["ingressClassName"] = "traefik"


def without_port_80(layout):
    layout.listeners[0]["allowedRoutes"] = {"namespaces": {"from": "Same"}}


def without_service(layout):
    layout.objects.remove(layout.find("Service", "web"))


def already_routed(layout):
    layout.route("shop", "theirs", [HOST], [layout.ref("http")], path="/admin/open")


def covering_a_neighbour(layout):
    layout.certificate["spec"]["dnsNames"].append("rpc.lab.test")
    layout.allow_listeners("All")
    layout.add(manifests.certificate("shop", "rpc", "rpc", "rpc.lab.test"))
    layout.add(
        manifests.listener_set("shop", "rpc", layout.ref(), manifests.https_listener("a", "rpc.lab.test", "rpc"))
    )


def without_tls(layout):
    layout.entry["tls"] = "disabled"


def on_an_old_controller(layout):
    return layout.stack(OLD)


def solver(layout, kind):
    acme = {"acme": {"solvers": [{"http01": {kind: {"parentRefs": [layout.ref("http")]}}}]}}
    stack = layout.stack()
    stack.cluster.patch(("ClusterIssuer", "", manifests.ISSUER), {"spec": acme})
    stack.cluster.objects[CERTIFICATE]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    return stack


def needing_a_challenge_through_the_gateway(layout):
    layout.entry["certificate"] = {"certManager": {"issuer": "lab", "privateKey": {"algorithm": "RSA"}}}
    return solver(layout, "gatewayHTTPRoute")


UNTOUCHED = [
    (with_snippet, "NotConvertible", "would lose server-snippet on Ingress shop/shop"),
    (with_global_guard, "NotConvertible", "block-user-agents on ConfigMap ingress-nginx/"),
    (without_tls, "NotConvertible", "over TLS, and the app has `tls: disabled`"),
    (covering_a_neighbour, "Http2WouldBeLost", "also covers rpc.lab.test"),
    (misspelt, "IngressNotFound", "No Ingress named typo"),
    (of_another_controller, "IngressControllerUnknown", "the class traefik"),
    (without_port_80, "NoHttpListener", "does not allow routes from namespace shop"),
    (without_service, "ServiceNotFound", "port 80 of Service shop/web"),
    (already_routed, "HostClaimed", "HTTPRoute shop/theirs already serves"),
    (on_an_old_controller, "ControllerTooOld", "Envoy Gateway 1.9"),
    (needing_a_challenge_through_the_gateway, "RenewalWouldFail", "where DNS does not lead yet"),
]


@pytest.mark.parametrize(("arrange", "reason", "words"), UNTOUCHED)
def test_held_before_any_write(arrange, reason, words):
    layout = IngressLayout()
    stack = arrange(layout) or layout.stack()
    report = up(stack)
    assert (report["reason"], stack.writes) == (reason, [])
    assert words in report["message"]


def test_a_loss_is_accepted_by_name_only():
    layout = IngressLayout()
    layout.annotate(limit_rps="5", limit_connections="5")
    layout.entry["acceptLoss"] = ["limit-rps"]
    stack = layout.stack()
    assert "acceptLoss: [limit-connections]" in up(stack)["message"]
    layout.entry["acceptLoss"].append(f"{PREFIX}limit-connections")
    report = up(stack)
    assert (report["state"], len([each for each in report["warnings"] if "lacks limit-" in each])) == ("onBoth", 2)


def test_no_route_gets_a_backend_while_a_policy_is_refused():
    stack = IngressLayout().stack()
    cluster = stack.cluster
    cluster.amend_status = lambda key, status: (
        {"ancestors": [{"conditions": conditions(cluster.objects[key], Accepted="Invalid")}]}
        if key[0] == "SecurityPolicy"
        else status
    )
    assert up(stack)["reason"] == "ConversionRefused"
    assert "backendRefs" not in str([route["spec"] for route in routes(stack)])


def test_deleting_the_guarded_ingress_first_does_not_hand_its_path_to_the_open_one():
    layout = IngressLayout()
    stack = on_both(layout)
    stack.cluster.delete(ADMIN)
    assert (up(stack)["reason"], stack.writes) == ("IngressPartlyGone", [])
    layout.entry["acceptLoss"] = ["shop/admin"]
    assert (up(stack)["state"], gateway_status(stack.cluster, "/admin")) == ("onBoth", 200)


def test_an_entry_whose_clients_have_moved_is_not_simply_taken_out():
    stack = on_both()
    stack.dns[HOST] = {ADDRESS}
    with pytest.raises(CannotRemoveError, match="the routes that the DNS record"):
        stack.destroy()


@pytest.mark.parametrize(
    ("arguments", "hidden"),
    [
        (BOTH, False),
        ((*BOTH, "--registry=noop"), True),
        (BOTH[1:], True),
        ((*BOTH, "--domain-filter=other.test"), True),
    ],
)
def test_external_dns_sees_the_routes_only_once_it_would_not_move_the_record(arguments, hidden):
    layout = IngressLayout()
    layout.external_dns(*arguments)
    layout.main["metadata"]["annotations"]["external-dns.alpha.kubernetes.io/ttl"] = "60"
    stack = on_both(layout)
    assert is_hidden(stack) == hidden
    stack.dns[HOST] = {ADDRESS}
    assert (up(stack)["reason"], is_hidden(stack)) == ("IngressCanGo", False)
    assert all(
        route["metadata"]["annotations"]["external-dns.alpha.kubernetes.io/ttl"] == "60" for route in routes(stack)
    )


def test_the_ingress_stays_while_external_dns_would_delete_its_record():
    layout = IngressLayout()
    layout.external_dns("--source=ingress")
    stack = layout.stack()
    assert f"external-dns.alpha.kubernetes.io/target: {ADDRESS}" in up(stack)["message"]
    stack.dns[HOST] = {ADDRESS}
    assert "keep the Ingress: external-dns" in up(stack)["message"]


def test_an_ingress_stays_until_all_its_hosts_have_moved():
    layout = IngressLayout()
    layout.main["spec"]["rules"] += ingress(host="other.lab.test")["spec"]["rules"]
    stack = on_both(layout)
    stack.dns[HOST] = {ADDRESS}
    report = up(stack)
    assert (report["reason"], "it also serves other.lab.test" in report["message"]) == ("IngressStillNeeded", True)


def test_a_solver_behind_the_ingress_is_named_before_dns_moves_and_keeps_the_move_from_ending():
    stack = solver(IngressLayout(), "ingress")
    assert any("fails once DNS leads to the Gateway" in each for each in up(stack)["warnings"])
    stack.dns[HOST] = {ADDRESS}
    assert up(stack)["reason"] == "IngressStillNeeded"
    delete_ingresses(stack)
    assert up(stack)["reason"] == "RenewalWouldFail"


def test_a_solver_behind_the_gateway_is_named_until_dns_moves():
    stack = solver(IngressLayout(), "gatewayHTTPRoute")
    assert any("fails until DNS leads there alone" in each for each in up(stack)["warnings"])
    stack.dns[HOST] = {ADDRESS}
    report = up(stack)
    assert (report["reason"], "renews" in str(report["warnings"])) == ("IngressCanGo", False)


def test_a_host_without_tls_gets_routes_on_port_80_alone():
    layout = IngressLayout()
    del layout.main["spec"]["tls"], layout.admin["spec"]["tls"], layout.entry["certificate"]
    layout.entry["tls"] = "disabled"
    stack = on_both(layout)
    assert [gateway_status(stack.cluster, path, "http") for path in ("/", "/admin")] == [200, 403]
    delete_ingresses(stack)
    assert up(stack)["state"] == "disabled"
    assert ("ListenerSet", "shop", HOST) not in stack.cluster.objects


def test_adopt_has_every_host_of_the_class_and_says_which_will_be_held():
    layout = IngressLayout()
    layout.ingress(annotations=ALLOW | {"auth-snippet": "x"}, name="blog", host="blog.lab.test", secret=None)
    layout.ingress(name="any", host="", secret=None)
    layout.ingress(name="theirs", host="theirs.lab.test")["spec"]["ingressClassName"] = "traefik"
    stack = layout.stack()

    def adopt(name):
        world = World(stack.view(), stack.cluster.now, "")
        return draft_stack(Parent(*layout.key), world, {}, Path(), stack.preview_of, name)

    draft = adopt("nginx")
    assert draft.sections["apps"]["shop"] == layout.entry | {"gateway": "shared", "fromIngress": ["shop", "admin"]}
    assert {entry.name: reason for entry, reason in draft.held.items()} == {"blog": "NotConvertible"}
    assert draft.left_out == ["The rules with no host in Ingress shop/any stay: an app needs a hostname."]
    stack.config = copy.deepcopy(draft.sections)
    assert {name: each["state"] for name, each in stack.up().items()} == {"shop": "onBoth", "blog": "held"}
    with pytest.raises(InputError, match="have the classes: nginx, traefik"):
        adopt("ngnix")


@pytest.mark.parametrize(
    "more", [{"attach": "gateway"}, {"service": {"name": "web"}}, {"port": 8443}, {"fromIngress": []}]
)
def test_keys_that_do_not_go_with_an_ingress(more):
    entry = {key: value for key, value in IngressLayout().entry.items() if key != "gateway"}
    with pytest.raises(ValueError, match="fromIngress"):
        AppSpec.model_validate(entry | more)
