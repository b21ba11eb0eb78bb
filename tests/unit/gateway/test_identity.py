"""An app takes over its own host, and nothing else."""

from pathlib import Path

import pytest

from certshift.engine.run import CannotRemoveError
from certshift.stack.model import StackFile
from certshift_lab import manifests
from tests.support.fake_cluster import issued, tls_secret
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import HOST, SET, layout_of, moved, said
from tests.support.scene import all_in, outcomes


def test_a_wildcard_and_a_host_named_wildcard_cannot_be_one_app():
    config = layout_of("shop").config
    shop = config["apps"].pop("shop")
    config["apps"] = {"any": shop | {"hostname": "*.lab.test"}, "one": shop | {"hostname": "wildcard.lab.test"}}
    _, (problem,) = StackFile.model_validate(config).resolve(Path())
    assert "apps.any" in problem
    assert "apps.one" in problem


def test_an_edit_from_one_to_the_other_does_not_rewrite_the_set():
    layout = layout_of("wildcard")
    stack = moved(layout)
    stack.apps["wildcard"]["hostname"] = "*.lab.test"
    assert (outcomes(stack.up()), stack.writes) == ({"wildcard": "NameTaken"}, [])


def test_a_host_on_a_sets_wildcard_listener_is_not_taken_for_a_new_app():
    layout = Layout()
    layout.allow_listeners("All")
    layout.keep_http2()
    layout.add(tls_secret("gateway", "any-tls", issued((WILDCARD,))))
    listener = manifests.https_listener("https", WILDCARD, "any-tls")
    layout.add(manifests.listener_set("gateway", "platform", layout.ref(), listener))
    app = layout.app("shop", on="https", routed=False)
    layout.route("shop", "shop", [app.hostname], [manifests.parent_ref("gateway", "platform", kind="ListenerSet")])
    stack = layout.stack()
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "HostServedElsewhere"}, [])


def test_a_route_on_the_outer_of_two_wildcards_is_named():
    layout = Layout()
    layout.keep_http2()
    layout.shared_listener("*.lab.test", "outer")
    layout.shared_listener(WILDCARD, "inner")
    layout.app("shop", on="outer")
    assert "HTTPRoute shop/shop lists shop.shared.lab.test on listener outer" in said(layout.stack().up()["shop"])


def test_what_the_team_adds_to_its_set_survives():
    layout = layout_of("shop")
    layout.add(tls_secret("shop", "bought", issued((HOST,), 7)))
    stack, added = moved(layout), manifests.http_listener() | {"hostname": HOST}
    listeners = [added, *stack.cluster.objects[SET]["spec"]["listeners"]]
    stack.cluster.patch(SET, {"metadata": {"labels": {"team": "shop"}}, "spec": {"listeners": listeners}})
    all_in(stack.up(), "onListenerSet")
    assert stack.writes == []
    stack.apps["shop"]["certificate"] = {"secretName": "bought"}
    all_in(stack.up(), "onListenerSet")
    found = stack.cluster.objects[SET]
    assert (found["spec"]["listeners"][0], found["metadata"]["labels"]["team"]) == (added, "shop")


def test_the_rules_are_given_nothing_that_is_not_written():
    layout = layout_of("shop")
    layout.listeners[1]["port"] = 8443
    stack = moved(layout)
    (judged,) = (each for intent in stack.deployed for each in intent.manifests() if each["kind"] == "ListenerSet")
    assert judged["spec"]["listeners"][0].items() <= stack.cluster.objects[SET]["spec"]["listeners"][0].items()


def new_app_without_tls():
    """Its team wrote the route, so the stack has made nothing that serves."""
    layout = Layout()
    layout.app("shop")
    layout.config["apps"]["shop"]["hostname"] = "new.lab.test"
    layout.route("shop", "new", ["new.lab.test"], [manifests.parent_ref("shop", "new.lab.test", None, "ListenerSet")])
    stack = layout.stack()
    all_in(stack.up(), "onListenerSet")
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    return stack


def test_a_host_that_never_had_a_listener_keeps_its_plain_one_when_sent_to_the_gateway():
    stack = new_app_without_tls()
    stack.apps["shop"] |= {"tls": None, "attach": "gateway"}
    assert (stack.up()["shop"]["reason"], stack.writes) == ("NoWayBack", [])


def test_a_host_that_never_had_a_listener_loses_its_plain_one_only_by_allow_delete():
    stack = new_app_without_tls()
    with pytest.raises(CannotRemoveError, match="DeleteNotAllowed"):
        stack.destroy()
    assert (stack.writes, stack.cluster.envoy.request(80, None, "new.lab.test").status) == ([], 200)
    stack.config["allowDelete"] = ["apps.shop"]
    stack.destroy()
    stack.cluster.settle()
    assert stack.cluster.envoy.request(80, None, "new.lab.test").status == 404
