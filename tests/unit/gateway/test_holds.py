"""One example of each hold: its code, its words, and that nothing which serves is changed."""

import copy
import re
from datetime import timedelta
from pathlib import Path

import pytest

from certshift.engine.run import CannotRemoveError
from certshift.gateway.rotation import rotation_step
from certshift.gateway.spec.intents import AppIntent
from certshift.kube.client import RefusedError
from certshift.kube.objects import encode_data
from certshift.pki.authority import authority_of
from certshift.pki.ca_model import CaIdentity, CaRecord, Generation
from certshift.planning import World
from certshift.probes.https import Answer
from certshift_lab import manifests
from tests.support import hold_reasons, policies
from tests.support.authorities import issue
from tests.support.envoy_model import NEW, OLD
from tests.support.envoy_status import conditions
from tests.support.fake_acme import acme_issuer, stack_of
from tests.support.fake_cluster import ROOT, STRANGE_ROOT, issued, tls_secret
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

HOST = "shop.lab.test"
GATEWAY, ROUTE, SET = ("Gateway", "gateway", "shared"), ("HTTPRoute", "shop", "shop"), ("ListenerSet", "shop", HOST)
UNTOUCHED, UNDONE = [], []


def example(table, reason, words):
    """The function gets a layout with the app `shop`. It returns a stack, unless it only changes the layout."""

    def add(arrange):
        table.append(pytest.param(arrange, reason, words, id=arrange.__name__))
        return arrange

    return add


def arranged(arrange):
    layout = Layout()
    layout.app("shop")
    return layout, arrange(layout) or layout.stack()


def entry(layout):
    return layout.config["apps"]["shop"]


def provide(layout, files, **changes):
    layout.add(tls_secret("shop", "mine", files) | changes)
    entry(layout)["certificate"] = {"secretName": "mine"}


def moved(layout, version=NEW):
    stack = layout.stack(version)
    assert stack.up()["shop"]["state"] == "onListenerSet"
    return stack


def going_back(layout):
    stack = moved(layout)
    stack.attach("gateway")
    return stack


def add_listeners(stack, *listeners):
    present = stack.cluster.objects[GATEWAY]["spec"]["listeners"]
    stack.cluster.patch(GATEWAY, {"spec": {"listeners": [*present, *listeners]}})


def with_status(stack, kind, amend):
    """`amend` gets the object and the status that a healthy controller would write."""
    cluster = stack.cluster
    cluster.amend_status = lambda key, status: amend(cluster.objects[key], status) if key[0] == kind else status
    cluster.settle()
    return stack


def another_set(layout, hostname):
    layout.add(tls_secret("shop", "theirs", issued((hostname,))))
    listener = manifests.https_listener("own", hostname, "theirs")
    layout.add(manifests.listener_set("shop", "theirs", layout.ref(), listener))


def policy(layout, kind, namespace, **spec):
    return layout.add(manifests.manifest(manifests.SECURITY_POLICY[0], kind, namespace, "mine", spec=spec))


@example(UNTOUCHED, "GatewayNotFound", "Gateway gateway/typo does not exist. Fix: correct its namespace and name")
def gateway_misspelt(layout):
    layout.config["gateways"]["public"]["name"] = "typo"


@example(UNTOUCHED, "NamespaceNotFound", "Namespace typo does not exist. Fix: create it")
def namespace_misspelt(layout):
    entry(layout)["namespace"] = "typo"


@example(UNTOUCHED, "FieldNotPortable", "The field tls.future of listener tls-shop")
def listener_with_an_unknown_field(layout):
    layout.listeners[1]["tls"]["future"] = {"strict": True}


@example(UNTOUCHED, "HostServedElsewhere", "TLSRoute shop/pass serves new.lab.test on listener pass")
def host_passed_through(layout):
    listener = {"name": "pass", "protocol": "TLS", "port": 443, "tls": {"mode": "Passthrough"}}
    layout.listeners.append(listener | {"allowedRoutes": {"namespaces": {"from": "All"}}})
    spec = {"parentRefs": [layout.ref("pass")], "hostnames": ["new.lab.test"]}
    layout.add(manifests.manifest("gateway.networking.k8s.io/v1", "TLSRoute", "shop", "pass", spec=spec))
    entry(layout)["hostname"] = "new.lab.test"


@example(UNTOUCHED, "DnsWouldChange", "does not follow ListenerSets, and would delete shop.lab.test")
def external_dns_too_old(layout):
    layout.deployment("dns", "external-dns:v0.20.0", ["--source=gateway-httproute"])


@example(UNTOUCHED, "UntestedController", "No order of steps has been tested on istio.io/gateway-controller")
def another_controller(layout):
    spec = {"controllerName": "istio.io/gateway-controller"}
    layout.add(manifests.manifest(*manifests.GATEWAY_CLASS, None, manifests.CLASS_NAME, spec=spec))


@example(UNTOUCHED, "Unreadable", "The annotation certshift.io/route on HTTPRoute shop/shop is damaged")
def record_damaged(layout):
    layout.find("HTTPRoute", "shop")["metadata"]["annotations"] = {"certshift.io/route": "{}"}


@example(UNTOUCHED, "SetInUse", "would also end its listener http, which certshift did not add")
def set_has_the_teams_listener(layout):
    stack = going_back(layout)
    own = stack.cluster.objects[SET]["spec"]["listeners"]
    stack.cluster.patch(SET, {"spec": {"listeners": [*own, manifests.http_listener() | {"hostname": HOST}]}})
    return stack


@example(UNTOUCHED, "DrainTooLong", "takes 900s, which is longer than a run may. Fix: raise certshift:timeout")
def drain_outlasts_the_run(layout):
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    layout.app("wiki", on="https")
    layout.config["apps"] = {"shop": layout.config["apps"]["wiki"]}
    layout.config["gateways"]["public"]["drainTime"] = "15m"


@example(UNDONE, "ProxyBehind", "and the proxy at 192.0.2.1 does not serve it")
def proxy_keeps_its_first_configuration(layout):
    stack = layout.stack()
    stack.cluster.answer = copy.copy(stack.cluster).answer
    return stack


@example(UNDONE, "WriteNotKept", "took a write to HTTPRoute shop/shop, and did not keep")
def webhook_resets_the_route(layout):
    stack = layout.stack()
    route = stack.cluster.objects[ROUTE]
    stack.cluster.mutate = lambda obj: route if obj["kind"] == "HTTPRoute" else obj
    return stack


@example(UNTOUCHED, "KeyNotServable", "tls.ciphers of ClientTrafficPolicy gateway/mine leave clients no handshake")
def key_that_no_cipher_fits(layout):
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "shared"}
    policy(layout, "ClientTrafficPolicy", "gateway", targetRefs=[target], tls={"ciphers": ["ECDHE-ECDSA-AES128-SHA"]})
    entry(layout)["certificate"]["certManager"]["privateKey"] = {"algorithm": "RSA"}


@example(UNTOUCHED, "RenewalWouldFail", "could not validate shop.lab.test from namespace shop, so renewal would fail")
def solver_for_another_zone(layout):
    layout.add(acme_issuer({"dns01": {}, "selector": {"dnsZones": ["other.test"]}}))


@example(UNTOUCHED, "RenewalUnproven", "validates shop.lab.test through an Ingress")
def solver_behind_a_route_to_an_ingress_controller(layout):
    layout.add(acme_issuer({"http01": {"ingress": {"ingressClassName": "nginx"}}}))
    layout.route(layout.home, "to-nginx", [], [layout.ref("http")], path="/.well-known/acme-challenge")


@example(UNTOUCHED, "RateLimited", "limit of 1 new certificates under lab.test in 7 days")
def no_order_left(layout):
    layout.add(acme_issuer({"dns01": {}}))
    layout.config["issuers"]["lab"]["existing"]["certificatesPerDomain"] = 1
    entry(layout)["certificate"]["certManager"]["spec"] = {"dnsNames": ["more.lab.test"]}
    stack = stack_of(layout)
    stack.cluster.store(manifests.certificate("shop", "theirs", "theirs", "theirs.lab.test"))
    stack.cluster.settle()
    return stack


@example(UNTOUCHED, "OwnerNotFound", "The owner ConfigMap gone (v1) does not exist in namespace shop")
def owner_gone(layout):
    entry(layout)["owner"] = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone"}


@example(UNTOUCHED, "AmbiguousListener", "has HTTPS listeners on ports 8443, 9443. Fix: give the app a port")
def two_ports(layout):
    layout.listeners[-1]["port"] = 8443
    layout.listeners.append(manifests.https_listener("admin", HOST, "shop-tls", port=9443))


@example(UNTOUCHED, "HostClaimed", f"listener own of ListenerSet shop/theirs also claims {HOST} on port 443")
def rival_set(layout):
    layout.allow_listeners("All")
    another_set(layout, HOST)


@example(UNTOUCHED, "DormantSet", "would also wake ListenerSet shop/theirs, which claims bank.lab.test")
def refused_set_in_the_namespace(layout):
    another_set(layout, "bank.lab.test")


@example(UNTOUCHED, "NameTaken", f"Secret shop/{HOST}-listener-tls exists and was not made by this stack")
def secret_in_the_way(layout):
    layout.add(tls_secret("shop", f"{HOST}-listener-tls", issued((HOST,))))


@example(UNTOUCHED, "NameTaken", f"ListenerSet shop/{HOST} exists and belongs to the stack test")
def app_of_another_stack(layout):
    stack = moved(layout)
    stack.name, stack.deployed = "second", []
    return stack


@example(UNTOUCHED, "NotAllowed", "cannot be widened by name. Fix: label the namespace to match")
def selector_on_labels(layout):
    layout.allow_listeners("Selector", selector={"matchLabels": {"tier": "public"}})


@example(UNTOUCHED, "ControllerTooOld", "Envoy Gateway 1.8.1 cannot be trusted")
def old_controller(layout):
    layout.deployment("envoy-gateway", "envoyproxy/gateway:v1.8.1", labels={"control-plane": "envoy-gateway"})


@example(UNTOUCHED, "LastListener", "is the last one, and a Gateway must have a listener")
def only_listener(layout):
    del layout.listeners[0]


@example(UNTOUCHED, "OtherWriter", "the controller of App shop writes HTTPRoute shop/shop, and would undo the move")
def route_of_a_controller(layout):
    layout.find("HTTPRoute", "shop")["metadata"]["ownerReferences"] = [
        {"kind": "App", "name": "shop", "controller": True}
    ]


@example(UNTOUCHED, "OtherWriter", "nebari-operator writes Gateway gateway/shared")
def listener_of_an_operator(layout):
    fields = {"f:spec": {"f:listeners": {'k:{"name":"tls-shop"}': {}}}}
    layout.gateway["metadata"]["managedFields"] = [{"manager": "nebari-operator", "fieldsV1": fields}]


@example(UNTOUCHED, "PolicyNotPortable", "the installed SecurityPolicy CRD cannot target a ListenerSet")
def listener_policy_on_the_older_controller(layout):
    layout.deny_listener("tls-shop")
    return layout.stack(OLD)


@example(UNTOUCHED, "PolicyNotPortable", "has a mergeType, and Envoy Gateway 1.8 ignores it")
def merged_policy_on_the_older_controller(layout):
    layout.deny_route(layout.find("HTTPRoute", "shop"))["spec"]["mergeType"] = "StrategicMerge"
    return layout.stack(OLD)


@example(
    UNTOUCHED, "PolicyNotPortable", "its jwt.providers.localJWKS.valueRef keys cannot be reached from namespace shop"
)
def policy_with_a_local_reference(layout):
    keys = {"localJWKS": {"valueRef": {"kind": "ConfigMap", "name": "keys"}}}
    layout.deny_listener("tls-shop")["spec"]["jwt"] = {"providers": [keys]}


@example(UNTOUCHED, "PolicyNotPortable", "patches Envoy's configuration by the name gateway/shared/tls-shop")
def patch_by_name(layout):
    policy(layout, "EnvoyPatchPolicy", "gateway", jsonPatches=[{"name": "gateway/shared/tls-shop"}])


@example(UNTOUCHED, "PolicyNotPortable", "guards the ListenerSet, and no SecurityPolicy is aimed at listener tls-shop")
def policy_only_on_the_set(layout):
    stack = going_back(layout)
    stack.cluster.store(manifests.deny_all("shop", "mine", "ListenerSet", HOST))
    return stack


@example(UNTOUCHED, "PolicyNotPortable", "guards the HTTPS listener, and no SecurityPolicy is aimed at listener http")
def policy_lost_without_tls(layout):
    layout.deny_listener("tls-shop")
    entry(layout)["tls"] = "disabled"


@example(UNTOUCHED, "PolicyNotPortable", "already targets the ListenerSet, and is unlike what applies now: no Sec")
def policy_that_waits_for_the_set(layout):
    layout.add(manifests.deny_all("shop", "mine", "ListenerSet", HOST))


@example(UNTOUCHED, "PolicyUnreadable", "authpolicies.kuadrant.io cannot be listed, so one of them may guard")
def policy_kind_that_may_not_be_listed(layout):
    return policies.with_foreign_kind(layout.stack(), hidden=True)


@example(UNTOUCHED, "PolicyConflict", "SecurityPolicy shop/mine has no effect on shop.lab.test, where SecurityPolicy")
def policy_that_a_copy_outranks(layout):
    layout.add(policies.on_listener("tls-shop", "Allow"))
    stack = moved(layout)
    stack.cluster.store(manifests.deny_all("shop", "mine", "ListenerSet", HOST))
    return stack


@example(UNTOUCHED, "PolicyDrifted", "does not apply to ListenerSet shop/shop.lab.test as it now reads: its extAuth")
def edit_that_cannot_be_copied(layout):
    layout.add(policies.on_listener("tls-shop", "Allow"))
    stack = moved(layout)
    stack.cluster.store(policies.on_listener("tls-shop", "Deny", **policies.LOCAL_SECRET))
    return stack


@example(UNTOUCHED, "GuardMissing", "SecurityPolicy shop/mine guarded shop.lab.test until ListenerSet shop/")
def namespace_deployed_again_without_its_policy(layout):
    stack = moved(layout)
    stack.cluster.store(manifests.deny_all("shop", "mine", "ListenerSet", HOST))
    stack.up()
    policies.deploy_again(stack, "shop")
    stack.up()
    return stack


@example(UNTOUCHED, "PortWouldChange", "The socket of port 443 has the tcpKeepalive of listener tls-shop")
def socket_settings_on_the_first_listener(layout):
    layout.app("blog")
    del layout.config["apps"]["blog"]
    layout.add(policies.client_policy("tls-shop", **policies.KEEPALIVE))


@example(UNTOUCHED, "NoSafeOrder", "a request for /shop/admin could reach HTTPRoute shop/open, whose policies differ")
def guarded_path_under_an_open_one(layout):
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    app = layout.app("wiki", "shop", on="https", routed=False)
    layout.route("shop", "open", [app.hostname], [layout.ref("https")], path="/shop")
    guarded = layout.route("shop", "guarded", [app.hostname], [layout.ref("https")], path="/a")
    guarded["spec"]["rules"][0]["matches"].append({"path": {"type": "PathPrefix", "value": "/shop/admin"}})
    layout.deny_route(guarded)
    layout.config["apps"] = {"shop": layout.config["apps"]["wiki"]}


@example(UNTOUCHED, "NameTaken", f"ListenerSet shop/{HOST} exists and was not made for this app")
def set_made_by_hand(layout):
    layout.listeners.pop()
    layout.allow_listeners("All")
    layout.add(tls_secret("shop", "theirs", issued((HOST,))))
    layout.add(manifests.listener_set("shop", HOST, layout.ref(), manifests.https_listener("https", HOST, "theirs")))
    layout.find("HTTPRoute", "shop")["spec"]["parentRefs"] = [manifests.parent_ref("shop", HOST, kind="ListenerSet")]
    layout.add(manifests.deny_all("shop", "guard", "ListenerSet", HOST, "https"))


@example(UNTOUCHED, "DnsWouldChange", "is annotated for external-dns, and no Deployment shows how that is run")
def external_dns_out_of_sight(layout):
    layout.find("HTTPRoute", "shop")["metadata"]["annotations"] = {"external-dns.alpha.kubernetes.io/ttl": "60"}


@example(UNTOUCHED, "IssuerNotFound", "ClusterIssuer typo does not exist. Fix: create it")
def issuer_misspelt(layout):
    layout.config["issuers"]["lab"]["existing"]["name"] = "typo"


@example(UNTOUCHED, "IssuerNotReady", "ClusterIssuer lab-ca is not Ready: Ready=False (ErrGetKeyPair)")
def issuer_broken(layout):
    def broken(obj, status):
        return {"conditions": conditions(obj, Ready="ErrGetKeyPair")}

    return with_status(layout.stack(), "ClusterIssuer", broken)


@example(UNTOUCHED, "SignerLost", "Secret cert-manager/lab-ca-intermediate-1-1, with which ClusterIssuer lab-ca signs")
def private_ca_lost(layout):
    stack, record = layout.stack(), CaRecord(new=Generation(root=1, intermediate=1))
    identity = CaIdentity(namespace="cert-manager", record=record, roots={1: ROOT["tls.crt"]})
    stack.cluster.patch(("ClusterIssuer", "", "lab-ca"), {"metadata": {"annotations": identity.annotations()}})
    return stack


@example(UNTOUCHED, "SecretMissing", "Secret shop/mine does not exist. Fix: create it")
def secret_absent(layout):
    entry(layout)["certificate"] = {"secretName": "mine"}


@example(UNTOUCHED, "SecretInvalid", "Secret shop/mine has type Opaque. Fix: make it kubernetes.io/tls")
def secret_opaque(layout):
    provide(layout, issued((HOST,)), type="Opaque")


@example(UNTOUCHED, "SecretInvalid", "tls.crt holds no certificate")
def secret_empty(layout):
    provide(layout, issued((HOST,)) | {"tls.crt": b"placeholder"})


@example(UNTOUCHED, "SecretKeyMismatch", "tls.key is not the key of tls.crt")
def secret_with_another_key(layout):
    provide(layout, issued((HOST,)) | {"tls.key": ROOT["tls.key"]})


@example(UNTOUCHED, "SecretWrongHost", f"is for blog.lab.test, not {HOST}")
def secret_for_another_host(layout):
    provide(layout, issued(("blog.lab.test",)))


@example(UNTOUCHED, "SecretExpired", "The certificate in Secret shop/mine expired on")
def secret_expired(layout):
    provide(layout, issue(HOST, ROOT, hosts=[HOST], days=-1))


@example(UNTOUCHED, "SecretNotYetValid", "The certificate in Secret shop/mine is valid from")
def secret_of_the_future(layout):
    provide(layout, issued((HOST,)))
    stack = layout.stack()
    stack.cluster.now -= timedelta(days=3)
    return stack


@example(UNTOUCHED, "SecretWouldLapse", "Certificate gateway/shop-cert comes from the Gateway's annotation")
def secret_of_the_annotation(layout):
    layout.find("Certificate", "shop-cert")["metadata"]["ownerReferences"] = [{"kind": "Gateway", "name": "shared"}]
    entry(layout)["certificate"] = {"secretName": "shop-tls", "namespace": "gateway"}


@example(UNTOUCHED, "CertificateNotTrusted", "and would not trust the one in Secret shop/mine")
def secret_from_a_strange_ca(layout):
    provide(layout, issued((HOST,), trusted=False))


@example(UNTOUCHED, "CertificateNotTrusted", "and would not trust one from ClusterIssuer strange")
def change_to_a_strange_issuer(layout):
    layout.add(tls_secret("cert-manager", "strange", STRANGE_ROOT))
    layout.add(manifests.manifest(*manifests.CLUSTER_ISSUER, None, "strange", spec={"ca": {"secretName": "strange"}}))
    stack = moved(layout)
    stack.config["issuers"]["lab"]["existing"]["name"] = "strange"
    return stack


@example(UNTOUCHED, "Http2WouldBeLost", "and listener https of Gateway gateway/shared overlap")
def overlapping_certificates(layout):
    layout.shared_listener(WILDCARD)
    layout.app("wiki", on="https")
    layout.config["apps"] = {"shop": layout.config["apps"]["wiki"]}


@example(UNTOUCHED, "NoSafeOrder", "two of its routes match the same path. Fix: give the host routes that name only")
def canary_beside_a_route_on_port_80(layout):
    layout.allow_listeners("All")
    layout.route("shop", "canary", [HOST], [layout.ref()], canary=True)


@example(UNTOUCHED, "RouteNotPortable", "HTTPRoute shop/shop would need 33 parentRefs during the move")
def route_full_of_parents(layout):
    route = layout.find("HTTPRoute", "shop")
    del route["spec"]["hostnames"]
    route["spec"]["parentRefs"] += [manifests.parent_ref("far", f"gateway-{number}") for number in range(31)]


@example(UNTOUCHED, "RouteNotPortable", "HTTPRoute shop/redirect redirects shop.lab.test to HTTPS")
def redirect_without_tls(layout):
    layout.redirect("shop", "redirect", [HOST])
    entry(layout)["tls"] = "disabled"


@example(UNTOUCHED, "NoHttpListener", f"Gateway gateway/shared has no HTTP listener for {HOST}")
def nowhere_to_go_without_tls(layout):
    layout.listeners[0]["hostname"] = "blog.lab.test"
    entry(layout)["tls"] = "disabled"


@example(UNTOUCHED, "OldListenerBroken", "is not serving: ResolvedRefs=False (InvalidCertificateRef)")
def old_secret_missing(layout):
    layout.objects.remove(layout.find("Certificate", "shop-cert"))


@example(UNTOUCHED, "RouteNotAccepted", "HTTPRoute shop/shop is not accepted by listener tls-shop")
def route_refused(layout):
    stack = layout.stack()
    refused = conditions(stack.cluster.objects[ROUTE], Accepted="UnsupportedValue")
    stack.cluster.set_status(ROUTE, {"parents": [{"parentRef": layout.ref("tls-shop"), "conditions": refused}]})
    return stack


@example(UNTOUCHED, "NoBaseline", "shows nothing to compare: timed out. Fix: set the gateway's probe.address")
def gateway_out_of_reach(layout):
    stack = layout.stack()
    stack.cluster.answer = lambda probe: Answer(error="timed out")
    return stack


@example(UNTOUCHED, "NoBaseline", "the certificate served is not its listener's, so the address leads elsewhere")
def address_of_a_cdn(layout):
    stack = layout.stack()
    stack.cluster.answer = lambda probe: Answer(200, "h2", "another fingerprint")
    return stack


@example(UNTOUCHED, "NoWayBack", "No listener of Gateway gateway/shared serves typo.lab.test")
def gateway_never_served_it(layout):
    entry(layout).update(hostname="typo.lab.test", attach="gateway")


@example(UNTOUCHED, "GatewayFull", "has no room among its 64 listeners for tls-shop")
def gateway_filled_since(layout):
    stack = going_back(layout)
    add_listeners(stack, *(manifests.http_listener(f"port-{port}", port) for port in range(8000, 8063)))
    return stack


@example(UNTOUCHED, "NameTaken", "Another listener of Gateway gateway/shared is now named tls-shop")
def listener_name_reused(layout):
    stack = going_back(layout)
    add_listeners(stack, manifests.http_listener("tls-shop", 8080))
    return stack


@example(UNTOUCHED, "OldSecretUnusable", "The old listener could not serve: The certificate in Secret gateway/shop-tls")
def old_secret_now_serves_another_host(layout):
    layout.objects.remove(layout.find("Certificate", "shop-cert"))
    layout.add(tls_secret("gateway", "shop-tls", issued((HOST,))))
    stack = going_back(layout)
    stack.cluster.patch(("Secret", "gateway", "shop-tls"), {"data": encode_data(issued(("blog.lab.test",)))})
    add_listeners(stack, manifests.https_listener("blog", "blog.lab.test", "shop-tls"))
    return stack


@pytest.mark.parametrize(("arrange", "reason", "words"), UNTOUCHED)
def test_a_hold_that_is_known_beforehand_writes_nothing(arrange, reason, words):
    _, stack = arranged(arrange)
    stack.cluster.settle()
    foreseen = stack.preview()["shop"].step
    report = stack.up()["shop"]
    assert (report["state"], report["reason"], foreseen.reason) == ("held", reason, reason), report
    assert words in report["message"]
    assert (stack.writes, stack.timed_out) == ([], False)


def set_listener_says(stack, **said):
    def amend(obj, status):
        return status | {"listeners": [{"name": "certshift", "conditions": conditions(obj, **said)}]}

    return with_status(stack, "ListenerSet", amend)


def on_the_set_answers(stack, change):
    cluster, healthy = stack.cluster, stack.cluster.answer

    def answer(probe):
        on_set = cluster.envoy.chain(443, probe.hostname).owner == SET
        return change(healthy(probe)) if on_set else healthy(probe)

    cluster.answer = answer
    return stack


@example(UNDONE, "CertificateFailed", f"Certificate shop/{HOST}-listener-tls could not be issued: rate limited")
def issuance_fails(layout):
    def failed(obj, status):
        return {"conditions": [conditions(obj, Issuing="Failed")[0] | {"message": "rate limited"}]}

    return with_status(layout.stack(), "Certificate", failed)


@example(UNDONE, "Pending", f"No controller has read ListenerSet shop/{HOST}, which is still Pending")
def controller_ignores_sets(layout):
    return with_status(layout.stack(), "ListenerSet", lambda obj, status: None)


@example(UNDONE, "UnresolvedRefs", "cannot use its Secret: ResolvedRefs=False (RefNotPermitted)")
def set_cannot_use_its_secret(layout):
    return set_listener_says(layout.stack(), ResolvedRefs="RefNotPermitted")


@example(UNDONE, "NotProgrammed", "is not serving: Accepted=False (TooManyListeners)")
def set_refused_by_the_controller(layout):
    return set_listener_says(layout.stack(), Accepted="TooManyListeners")


@example(UNDONE, "PolicyRefused", "is not accepted: Accepted=False (Invalid). Fix: repair the original policy")
def copy_refused(layout):
    def invalid(obj, status):
        return {"ancestors": [{"conditions": conditions(obj, Accepted="Invalid")}]}

    layout.deny_listener("tls-shop")
    return with_status(layout.stack(), "SecurityPolicy", invalid)


@example(UNDONE, "ProbeWorse", "answers worse: the status went from 200 to 503")
def errors_after_the_switch(layout):
    return on_the_set_answers(layout.stack(), lambda was: Answer(503, was.alpn, was.fingerprint))


@example(UNDONE, "ProbeWorse", "the status went from 403 to 200")
def refused_request_gets_through(layout):
    layout.deny_route(layout.find("HTTPRoute", "shop"))
    return on_the_set_answers(layout.stack(), lambda was: Answer(200, was.alpn, was.fingerprint))


@example(UNDONE, "ProbeWorse", "ALPN went from h2 to http/1.1")
def http2_lost_after_the_switch(layout):
    return on_the_set_answers(layout.stack(), lambda was: Answer(200, "http/1.1", was.fingerprint))


@example(UNDONE, "WriteRefused", "the webhook forbids it. Fix: lift what refuses the write")
def webhook_keeps_the_listener(layout):
    def admission(write):
        if write.kind.name == "Gateway" and "listeners" in write.changes["spec"]:
            raise RefusedError(403, "the webhook forbids it")

    stack = layout.stack()
    stack.admission = admission
    return stack


@example(UNDONE, "CertificatePending", "The timeout passed at this step: Certificate shop/")
def wait_outlasts_the_timeout(layout):
    return with_status(layout.stack(), "Certificate", lambda obj, status: None)


@pytest.mark.parametrize(("arrange", "reason", "words"), UNDONE)
def test_a_hold_that_shows_on_the_way_leaves_the_app_as_it_was(arrange, reason, words):
    layout, stack = arranged(arrange)
    Traffic(layout, stack.cluster)
    start = specs(stack.cluster)
    report = stack.up()["shop"]
    assert (report["state"], report["reason"]) == ("held", reason), report
    assert words in report["message"]
    # The Certificate stays, so that the next try costs no new one.
    left = {key: value for key, value in specs(stack.cluster).items() if key[2] != f"{HOST}-listener-tls"}
    noted = left[*GATEWAY, "annotations"] or {}
    assert [key.rpartition(".")[0] for key in noted] == ["certshift.io/setback"] * (reason == "ProbeWorse")
    assert left | {(*GATEWAY, "annotations"): None} == start


def test_a_wave_that_went_back_stops_the_next():
    layout = Layout()
    for name in ("first", "shop", "blog"):
        layout.app(name)
    del layout.config["apps"]["first"]
    layout.config["gateways"]["public"]["waveSize"] = 1
    stack = errors_after_the_switch(layout)
    reports = stack.up()
    assert outcomes(reports) == {"shop": "ProbeWorse", "blog": "WaveStopped"}
    assert "apps.shop, in an earlier wave, had to go back" in reports["blog"]["message"]
    assert not [write for write in stack.writes if write.obj["metadata"]["namespace"] == "blog"]


@pytest.mark.parametrize("arrange", [canary_beside_a_route_on_port_80, secret_absent])
def test_a_held_app_does_not_block_later_waves(arrange):
    layout = Layout()
    for name in ("first", "shop", "blog"):
        layout.app(name)
    layout.config["gateways"]["public"]["waveSize"] = 1
    arrange(layout)
    reports = layout.stack().up()
    assert [report["state"] for report in reports.values()] == ["onListenerSet", "held", "onListenerSet"]


def new_app(layout):
    layout.config["apps"] = {"shop": entry(layout) | {"hostname": "new.lab.test", "service": {"name": "new"}}}
    return layout.stack()


def test_a_new_app_that_does_not_answer_is_held():
    _, stack = arranged(new_app)
    stack.cluster.answer = lambda probe: Answer(error="timed out")
    report = stack.up()["shop"]
    assert (report["reason"], report["probed"]) == ("NotAnswering", False)
    assert "https://new.lab.test does not answer: timed out" in report["message"]


def test_a_new_app_is_deleted_only_when_that_is_allowed():
    _, stack = arranged(new_app)
    start = specs(stack.cluster)
    all_in(stack.up(), "onListenerSet")
    with pytest.raises(CannotRemoveError, match=r"\(DeleteNotAllowed\): This would delete the only listener or route"):
        stack.destroy()
    assert stack.writes == []
    stack.config["allowDelete"] = ["apps.shop"]
    stack.destroy()
    assert specs(stack.cluster) == start


def test_a_hold_on_the_way_back_fails_a_destroy_before_any_write():
    _, stack = arranged(gateway_filled_since)
    with pytest.raises(CannotRemoveError, match=r"apps\.shop cannot leave the stack \(GatewayFull\)"):
        stack.destroy()
    assert stack.writes == []


def test_a_moved_route_does_not_join_a_listener_that_took_the_old_name():
    _, stack = arranged(moved)
    add_listeners(stack, manifests.http_listener("tls-shop", 8080))
    all_in(stack.up(), "onListenerSet")
    assert stack.writes == []


def test_a_gateway_that_is_not_accepted_is_held():
    stack = Layout().stack()
    refused = conditions(stack.cluster.objects[GATEWAY], Accepted="InvalidParameters")
    stack.cluster.set_status(GATEWAY, {"conditions": refused})
    stack.up()
    report = stack.reports["gateways"]["public"]
    assert (report["state"], report["reason"], stack.writes) == ("held", "GatewayNotReady", [])
    assert "is not accepted: Accepted=False (InvalidParameters)" in report["message"]


def test_a_rotation_to_a_root_that_clients_lack_is_held():
    _, stack = arranged(moved)
    (app,) = (intent for intent in stack.deployed if isinstance(intent, AppIntent))
    world = World(stack.view(), stack.cluster.now, intents=stack.deployed)
    record = CaRecord(phase="widen", new=Generation(root=2, intermediate=1), old=Generation(root=1, intermediate=1))
    identity = CaIdentity(
        namespace="cert-manager", record=record, roots={1: ROOT["tls.crt"], 2: STRANGE_ROOT["tls.crt"]}
    )
    hold = rotation_step(app, authority_of(app.issuer, identity, world), world)
    assert hold.reason == "ClientsDoNotTrustRoot"
    assert "The root lab-ca-root-2 is not in" in hold.message


def test_every_hold_has_an_example():
    written_out = {"WaveStopped", "NotAnswering", "DeleteNotAllowed", "GatewayNotReady", "ClientsDoNotTrustRoot"}
    written_out |= {"Unfinished", "StillUsed"}  # In test_release.py.
    shown = {each.values[1] for each in UNTOUCHED + UNDONE} | written_out
    shown |= set(re.findall(r'"(\w+)"', (Path(__file__).parents[1] / "ingress/test_moves.py").read_text()))
    assert hold_reasons.holds() - shown == set()


def test_the_manual_has_every_reason_and_no_other():
    holds, _, waits = (Path(__file__).parents[3] / "docs/holds.md").read_text().partition("\n## Waits")

    def listed(text):
        rows = re.findall(r"^\| (`.+?`) \| .+ \| .+ \|$", text, re.MULTILINE)
        return sorted(reason for row in rows for reason in re.findall(r"`(\w+)`", row))

    assert listed(holds) == sorted(hold_reasons.holds())
    assert listed(waits) == sorted(hold_reasons.waits())
