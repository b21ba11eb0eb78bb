"""Guards that an Ingress gains while the Gateway already serves its host."""

import pytest

from certshift.kube.client import RefusedError
from certshift.probes.https import Answer
from certshift_lab.ingress import CONFIG_MAP, PREFIX
from tests.support.envoy_status import ADDRESS
from tests.support.fake_ingress import ALLOW, OLD_ADDRESS, IngressLayout, gateway_status
from tests.support.ingresses import HOST, ingress
from tests.unit.ingress.test_moves import ADMIN, MAIN, delete_ingresses, on_both, up, watch_guard

DIGEST = {"auth-type": "digest"}
SNIPPET = {"configuration-snippet": "deny all;"}
CDN = "192.0.2.99"


def annotate(stack, key, notes):
    stack.cluster.patch(key, {"metadata": {"annotations": {PREFIX + name: value for name, value in notes.items()}}})


def add(stack, paths, notes):
    stack.cluster.store(ingress(paths, notes, "late", age=-1))


def statuses(stack, *paths):
    stack.cluster.settle()
    return [gateway_status(stack.cluster, path) for path in paths]


def held(stack, reason="NotConvertible"):
    report = up(stack)
    assert (report["reason"], up(stack), stack.writes) == (reason, report, [])
    return report["message"]


@pytest.mark.parametrize(
    ("notes", "dns", "refuses", "expected"),
    [
        (DIGEST, OLD_ADDRESS, False, [500, 403]),
        (DIGEST, ADDRESS, False, [500, 403]),
        ({"auth-tls-match-cn": "CN=ann"}, ADDRESS, False, [500, 500]),
        (SNIPPET, OLD_ADDRESS, False, [500, 500]),
        (SNIPPET, ADDRESS, True, [500, 403]),
        (SNIPPET, CDN, False, [200, 403]),
        ({"proxy-cookie-path": "/ /a"}, OLD_ADDRESS, False, [200, 403]),
        ({"denylist-source-range": "10.0.0.1", "limit-rps": "5"}, ADDRESS, False, [403, 403]),
    ],
)
def test_what_an_edit_that_does_not_convert_closes_until_it_is_undone(notes, dns, refuses, expected):
    stack = on_both()
    stack.dns[HOST], stack.old_answers = {dns}, {"/": Answer(403)} if refuses else {}
    annotate(stack, MAIN, notes)
    assert ("the Gateway answers 500" in held(stack)) == (500 in expected)
    assert statuses(stack, "/", "/admin") == expected
    annotate(stack, MAIN, dict.fromkeys(notes))
    stack.old_answers.clear()
    seen = watch_guard(stack)
    assert (up(stack)["state"], statuses(stack, "/", "/admin"), 200 in seen) == ("onBoth", [200, 403], False)


def test_a_guard_in_the_config_map_closes_the_whole_host_until_its_loss_is_accepted():
    layout = IngressLayout()
    stack = on_both(layout)
    stack.dns[HOST] = {ADDRESS}
    stack.cluster.patch(CONFIG_MAP[1:], {"data": {"global-auth-url": "https://sso.test/check"}})
    held(stack)
    assert statuses(stack, "/", "/admin") == [500, 500]
    layout.entry["acceptLoss"] = ["global-auth-url"]
    assert (up(stack)["state"], statuses(stack, "/", "/admin")) == ("onBoth", [200, 403])


def test_a_new_guarded_path_is_not_left_to_the_route_of_the_root():
    stack = on_both()
    add(stack, {"/late": "api"}, DIGEST)
    stack.cluster.patch(ADMIN, {"spec": ingress({"/admin": "web", "/reports": "web"})["spec"]})
    held(stack)
    assert statuses(stack, "/", "/admin", "/late/x", "/reports") == [200, 403, 500, 500]
    add(stack, {"/late": "api"}, ALLOW)
    seen = watch_guard(stack, "/late")
    assert (up(stack)["state"], statuses(stack, "/late", "/reports"), 200 in seen) == ("onBoth", [403, 403], False)
    assert not [key for key in stack.cluster.objects if "closed" in key[2]]


def test_a_rewrite_that_does_not_convert_closes_nothing():
    stack = on_both()
    annotate(stack, MAIN, {"rewrite-target": "/?q=$uri"})
    assert (up(stack)["reason"], stack.writes) == ("NotConvertible", [])


def test_an_auth_url_that_stops_converting_leaves_its_policy_at_work():
    layout = IngressLayout()
    layout.annotate(auth_url="http://auth.shop.svc/check", **ALLOW)
    stack = on_both(layout)
    annotate(stack, MAIN, {"auth-url": "https://auth.lab.test/check"})
    assert (up(stack)["reason"], stack.writes) == ("NotConvertible", [])
    annotate(stack, MAIN, {"whitelist-source-range": "10.1.0.0/16"})
    assert "500" not in held(stack)
    changed = [each["spec"] for each in stack.cluster.objects.values() if "10.1.0.0/16" in str(each.get("spec"))]
    assert ["extAuth" in spec for spec in changed] == [True, True]


@pytest.mark.parametrize("dns", [OLD_ADDRESS, ADDRESS])
def test_a_guard_that_shows_only_in_the_answers_closes_a_host_that_was_on_both(dns):
    stack = on_both()
    stack.dns[HOST], stack.old_answers["/late"] = {dns}, Answer(401)
    add(stack, {"/late": "api"}, {})
    held(stack, "WouldBeOpen")
    assert statuses(stack, "/late", "/") == [500, 200 if dns == ADDRESS else 500]


def test_a_closed_host_is_not_called_moved_when_its_ingresses_go():
    stack = on_both()
    annotate(stack, MAIN, DIGEST)
    up(stack)
    delete_ingresses(stack)
    assert "is still closed" in held(stack, "IngressNotFound")


@pytest.mark.parametrize("kind", ["ConfigMap", "Deployment"])
def test_uninstalling_nginx_before_its_ingresses_takes_no_guard_from_the_gateway(kind):
    layout = IngressLayout()
    layout.find("ConfigMap", CONFIG_MAP[3])["data"] = dict(ALLOW)
    layout.entry["probe"] = {"statusOnly": True}
    stack = on_both(layout)
    stack.cluster.delete((kind, *CONFIG_MAP[2:]))
    assert (up(stack)["reason"], stack.writes) == ("IngressControllerUnknown", [])
    delete_ingresses(stack)
    assert (up(stack)["state"], statuses(stack, "/")) == ("onListenerSet", [403])


def test_an_ingress_that_comes_back_under_another_name_is_still_followed():
    stack = on_both()
    delete_ingresses(stack)
    add(stack, {"/": "web"}, DIGEST)
    held(stack, "IngressPartlyGone")
    assert statuses(stack, "/", "/admin") == [500, 403]


def test_paths_are_closed_if_their_guard_may_not_be_written():
    stack = on_both()
    annotate(stack, MAIN, ALLOW)

    def refuse(write):
        if write.kind.name == "SecurityPolicy":
            raise RefusedError(403, "denied by a webhook")

    stack.admission = refuse
    assert (up(stack)["reason"], statuses(stack, "/", "/admin")) == ("WriteRefused", [500, 403])


def seconds_before_opening(stack):
    """From the last SecurityPolicy that is made to the last route that gets a backend."""
    times = {}

    def note(write):
        times[write.kind.name, "backendRefs" in str(getattr(write, "changes", "")), type(write).__name__] = (
            stack.cluster.now
        )

    stack.admission = note
    assert up(stack)["state"] == "onBoth"
    return (times["HTTPRoute", True, "Patch"] - times["SecurityPolicy", False, "Create"]).total_seconds()


def test_a_guard_that_is_new_to_a_live_listener_waits_for_its_connections_to_end():
    stack = IngressLayout().stack()
    assert seconds_before_opening(stack) < 60
    add(stack, {"/late": "api"}, ALLOW)
    assert seconds_before_opening(stack) > 60

    layout = IngressLayout()
    del layout.main["spec"]["tls"], layout.admin["spec"]["tls"], layout.entry["certificate"]
    layout.entry["tls"] = "disabled"
    assert seconds_before_opening(layout.stack()) > 60
