"""`certshift export` and `certshift:release`, for apps."""

import json

import pytest
import yaml

from certshift.engine.run import CannotRemoveError
from certshift.errors import InputError
from certshift.export.manifests import export
from certshift.planning import World
from tests.support.envoy_model import key_of
from tests.support.fake_acme import STAGING, acme_issuer, stack_of
from tests.support.fake_git import FakeGit, offered
from tests.support.layouts import Layout
from tests.support.moves import ROUTE
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic
from tests.unit.gateway import test_curtain
from tests.unit.gateway.test_guards import refusing


def moved(*names):
    layout = Layout()
    for name in names:
        layout.deny_listener(layout.app(name).listener)
    stack = layout.stack()
    Traffic(layout, stack.cluster)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.issuances.clear()
    return stack


def exported(stack):
    files = export(World(stack.view(), stack.cluster.now, stack.name, intents=stack.deployed)).files
    return {name: list(yaml.safe_load_all(text)) for name, text in files.items()}


def marked(stack):
    def has_marks(obj):
        return "certshift.io/" in json.dumps([obj["metadata"], obj.get("spec")])

    return {key for key, obj in stack.cluster.objects.items() if has_marks(obj)}


def test_export_has_all_that_was_made_but_the_secret_and_nothing_of_the_cluster_s_own():
    stack = moved("shop", "blog")
    files = exported(stack)
    assert list(files) == ["apps/shop.yaml", "apps/blog.yaml"]
    made = {key for key in marked(stack) if key[1] == "shop" and key[0] != "Secret"}
    assert {key_of(each) for each in files["apps/shop.yaml"]} == made
    assert {key[0] for key in made} >= {"Certificate", "ListenerSet", "SecurityPolicy"}
    text = json.dumps(files)
    assert not [word for word in ("certshift.io/", "managed-by", '"uid"', '"status"', "tls.key") if word in text]
    assert "cert-manager.io/ignore-tls-listeners" in text


@pytest.mark.parametrize("keep_entry", [False, True])
def test_a_released_app_stays_as_it_is_without_a_mark_through_kills_and_a_destroy(keep_entry):
    stack = moved("shop")
    manifests = exported(stack)["apps/shop.yaml"]
    stack.config["release"] = ["apps.shop"]
    if not keep_entry:
        del stack.apps["shop"]
    while marked(stack):
        with pytest.raises(Killed):
            stack.up(die_after=1)
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "released"} if keep_entry else {}, [])
    stack.destroy()
    stack.cluster.settle()
    assert (stack.writes, stack.cluster.issuances) == ([], [])
    for each in manifests:
        live = stack.cluster.objects[key_of(each)]["spec"]
        assert each["spec"] == {key: value for key, value in live.items() if value != {"labels": {}}}


def test_a_neighbour_that_goes_back_leaves_a_released_app_admitted():
    stack = moved("shop", "blog")
    stack.config |= {"release": ["apps.shop"], "apps": {}}
    stack.up()
    assert not marked(stack)
    assert stack.cluster.model().request(443, "shop.lab.test", "shop.lab.test").status == 403
    assert ("ListenerSet", "blog", "blog.lab.test") not in stack.cluster.objects


def test_an_app_is_not_released_in_the_middle_of_its_commits():
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()
    git = FakeGit(stack.cluster)
    for _ in range(2):
        git.commit(offered(stack))
        git.sync()
        stack.up()
    stack.config |= {"release": ["apps.shop"], "apps": {}}
    with pytest.raises(CannotRemoveError, match="Unfinished"):
        stack.up()


def test_an_app_is_not_released_behind_a_curtain():
    stack = test_curtain.moved(layout := test_curtain.guarded("route"))
    test_curtain.sync_route(stack, layout)
    while [ref["kind"] for ref in stack.cluster.objects[ROUTE]["spec"]["parentRefs"]] != ["ListenerSet"]:
        with pytest.raises(Killed):
            stack.up(die_after=1)
    assert test_curtain.curtains(stack)
    stack.config |= {"release": ["apps.shop"], "apps": {}}
    with pytest.raises(CannotRemoveError, match="Unfinished"):
        stack.up()


def test_a_set_that_does_not_serve_yet_is_not_exported():
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()
    git = FakeGit(stack.cluster)
    git.commit(offered(stack))
    git.sync()
    stack.up()
    assert ("ListenerSet", "shop", "shop.lab.test") in stack.cluster.objects
    assert exported(stack) == {}


def untrusted_certificate():
    layout = Layout()
    layout.app("shop")
    layout.add(acme_issuer({"dns01": {}}, name="staging", server=STAGING))
    stack = stack_of(layout)
    stack.up()
    return stack, lambda: stack.config["issuers"]["lab"]["existing"].update(name="staging")


def refused_policy():
    stack = moved("shop")
    refusing(stack, "broken")
    (original,) = (key for key in stack.cluster.objects if key[:2] == ("SecurityPolicy", "gateway"))
    return stack, lambda: stack.cluster.patch(original, {"spec": {"cors": {"allowOrigins": ["broken"]}}})


@pytest.mark.parametrize("scene", [untrusted_certificate, refused_policy])
def test_what_is_on_trial_is_not_exported_and_goes_with_a_release(scene):
    stack, edit = scene()
    manifests, objects = exported(stack), set(stack.cluster.objects)
    edit()
    assert stack.up()["shop"]["state"] == "held"
    on_trial = marked(stack) - objects
    assert on_trial and exported(stack) == manifests
    stack.config |= {"release": ["apps.shop"], "apps": {}}
    stack.up()
    stack.cluster.settle()
    assert not marked(stack) and on_trial.isdisjoint(stack.cluster.objects)
    assert [key[0] for key in objects - stack.cluster.objects.keys()] == ["ConfigMap"]


def test_a_gateway_is_not_released_from_under_its_apps():
    stack = moved("shop")
    stack.config["release"] = ["gateways.public"]
    with pytest.raises(CannotRemoveError, match=r"release apps\.shop too"):
        stack.up()


def test_a_misspelt_name_does_not_send_the_app_back():
    stack = moved("grafana")
    stack.config |= {"release": ["apps.grafna"], "apps": {}}
    with pytest.raises(InputError, match=r"lists apps\.grafna, which is no entry, while apps\.grafana leaves"):
        stack.up()
    stack.config["release"] = ["grafana"]
    with pytest.raises(ValueError, match=r"is not SECTION\.NAME"):
        stack.up()
