"""`certshift plan`, held against what a run then does on the fake cluster."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from certshift.kube.objects import describe
from certshift.plan.formats import as_markdown, as_text
from certshift.plan.gather import entry_plans
from certshift.plan.report import EntryPlan, Held, Plan, Stage
from certshift.planning.outline import Change
from certshift.stack.file import read_stack
from certshift.stack.label import label_on_cluster
from tests.support.fake_ingress import IngressLayout
from tests.support.messy.clusters import messy_layout
from tests.support.moves import layout_of, moved, on_wildcard
from tests.support.policies import deploy_again, on_listener
from tests.support.runs import Killed
from tests.support.statuses import write_stack


def planned(stack, config=None):
    run, wanted, dropped = stack._run(stack.config if config is None else config)
    entries = entry_plans(run, stack.view(), wanted, dropped)
    return {each.label: each for each in entries}


def guarded():
    layout = layout_of("shop")
    layout.deny_listener("tls-shop")
    return layout


def new_app():
    layout = layout_of("shop")
    layout.config["apps"]["shop"] |= {"hostname": "new.lab.test", "service": {"name": "shop"}}
    layout.config["allowDelete"] = ["apps.shop"]
    return layout


def lasting(stack):
    """What a run has changed for good. An object that it made and deleted again does not count."""
    changes, left = list(map(Change.of, stack.writes)), set(map(describe, stack.cluster.objects.values()))
    made = {each.object for each in changes if each.action == "create"}
    return {each.object for each in changes} - (made - left)


def assert_foreseen(plan, objects):
    named = {each.object for each in plan.objects}
    vague = {
        f"{kind} in namespace {place.partition('/')[0]}": f"{kind} {place}" for kind, place in map(str.split, objects)
    }
    assert {vague.get(each, each) for each in named} == objects


@pytest.mark.parametrize("layout", [lambda: layout_of("shop"), on_wildcard, guarded, new_app])
def test_the_objects_are_those_that_up_and_destroy_then_change(layout):
    stack = layout().stack()
    forward = planned(stack)["apps.shop"]
    stack.up()
    assert_foreseen(forward, lasting(stack))
    assert {each.outcome for each in planned(stack).values()} == {"none"}
    back = planned(stack, {"allowDelete": ["apps.shop"]})["apps.shop"]
    stack.destroy()
    assert (forward.outcome, back.outcome, back.leaves) == ("change", "change", True)
    assert_foreseen(back, lasting(stack))
    assert forward.notices and back.notices


def own_secret():
    layout = layout_of("shop")
    layout.config["apps"]["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": "gateway"}
    return layout


def foreseen(stack, *, destroy=False):
    """The plan, once a run has shown that its objects and their actions are true."""
    plans = planned(stack, {"allowDelete": stack.config.get("allowDelete")} if destroy else None)
    before = set(map(describe, stack.cluster.objects.values()))
    stack.destroy() if destroy else stack.up()
    after = set(map(describe, stack.cluster.objects.values()))
    written = {describe(write.obj) for write in stack.writes} & (before | after)
    done = {("create" if each not in before else "update" if each in after else "delete", each) for each in written}
    assert {(each.action, each.object) for plan in plans.values() for each in plan.objects} == done
    stack.cluster.settle()
    return plans.get("apps.shop")


@pytest.mark.parametrize("layout", [guarded, on_wildcard, new_app, own_secret])
def test_tls_disabled_and_back_show_all_that_goes_and_comes(layout):
    stack = layout().stack()
    if layout is guarded:
        stack.cluster.store(on_listener("http", "Deny"))
    foreseen(stack)
    stack.apps["shop"]["tls"] = "disabled"
    assert ("no longer reaches the app" in foreseen(stack).notices[0]) == (layout is on_wildcard)
    del stack.apps["shop"]["tls"]
    assert "and then move it to ListenerSet" in foreseen(stack).summary


def test_a_new_app_without_tls_has_no_listener_to_lose():
    stack = new_app().stack()
    stack.apps["shop"]["tls"] = "disabled"
    assert foreseen(stack).summary == "Will serve new.lab.test without TLS."
    assert foreseen(stack, destroy=True).notices == ("http://new.lab.test stops answering.",)


@pytest.mark.parametrize("layout", [on_wildcard, own_secret])
def test_a_lost_set_is_made_again_with_no_move_and_no_drain(layout):
    stack = moved(layout())
    deploy_again(stack, "shop")
    plan = foreseen(stack)
    assert plan.summary.endswith(" again.") and not any("drained" in each for each in plan.notices)


@pytest.mark.parametrize("writes", [1, 5, 6, 8])
def test_a_run_that_was_killed_on_its_way_back_shows_only_what_is_left(writes):
    stack = moved(layout_of("shop"))
    with pytest.raises(Killed):
        stack.destroy(die_after=writes)
    stack.cluster.settle()
    assert bool(foreseen(stack, destroy=True).notices) == (writes == 1)


def test_going_back_tells_of_no_change_that_does_not_happen():
    assert "other hosts" not in foreseen(moved(on_wildcard()), destroy=True).notices[0]
    plan = foreseen(moved(own_secret()), destroy=True)
    assert len(plan.notices) == 1 and not any("Certificate" in each.detail for each in plan.stages)


def test_going_back_makes_a_retired_certificate_again():
    layout = layout_of("shop")
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    plan = foreseen(moved(layout), destroy=True)
    assert ("create", "Certificate gateway/shop-cert") in [(each.action, each.object) for each in plan.objects]


def test_another_source_of_the_certificate_shows_the_set_and_what_goes():
    stack = moved(layout_of("shop"))
    stack.apps["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": "gateway"}
    assert foreseen(stack).summary == "Will serve shop.lab.test from Secret gateway/shop-tls."


def test_an_ingress_gets_its_certificate_back():
    stack = IngressLayout().stack()
    foreseen(stack)
    foreseen(stack, destroy=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_objects_are_true_on_a_messy_cluster(seed):
    stack = messy_layout(Random(seed)).stack()
    foreseen(stack)
    foreseen(stack, destroy=True)


def test_an_extra_host_shows_its_own_route_and_leaves_the_set_to_the_others():
    def routes(plan, action):
        return [each.object for each in plan.objects if each.action == action and each.object.startswith("HTTPRoute")]

    stack = new_app().stack()
    stack.apps["shop"] |= {"extraHostnames": ["www.lab.test"], "allowHttp1": True}
    assert routes(planned(stack)["apps.shop/www.lab.test"], "create") == ["HTTPRoute shop/www.lab.test"]
    stack.up()
    del stack.apps["shop"]["extraHostnames"]
    stack.config["allowDelete"] = ["apps.shop/www.lab.test"]
    leaving = planned(stack)["apps.shop/www.lab.test"]
    assert (leaving.summary, leaving.stages) == ("Will no longer serve www.lab.test.", ())
    assert leaving.notices == ("https://www.lab.test stops answering.",)
    assert [(each.action, each.object) for each in leaving.objects] == [
        ("delete", "HTTPRoute shop/www.lab.test"),
        ("update", "ListenerSet shop/new.lab.test"),
    ]


def test_a_move_shows_its_stages_in_order_and_what_clients_notice():
    stack = layout_of("shop").stack()
    stack.apps["shop"]["certificate"]["certManager"]["duration"] = "30d"
    plan = planned(stack)["apps.shop"]
    names = [stage.name for stage in plan.stages]
    assert names.index("get the certificate") < names.index("remove the old listener") < names.index("confirm the move")
    assert "more than 60s is cut" in plan.notices[0] and "another certificate" in plan.notices[1]


def test_every_hold_is_shown_with_its_fix_also_where_a_preview_would_stop():
    stack = layout_of("shop", "blog").stack()
    for name in ("shop", "blog"):
        stack.apps[name] |= {"hostname": f"new-{name}.lab.test", "service": {"name": name}}
    stack.up()
    plan = Plan(stack="prod", command="destroy", entries=tuple(planned(stack, {}).values()))
    assert plan.count("held") == 2
    for text in (as_text(plan), as_markdown(plan), plan.model_dump_json()):
        assert "list apps.shop in certshift:allowDelete" in text and "list apps.blog" in text


PIECES = [*"\\`*_[]()<>#+-.!|~&$@:\n\x1b \t", "1", "a", "<img src=x>", "https://a.test/", "&amp;", "www.", "```", "-->"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
def test_a_name_from_the_cluster_stays_text_in_markdown(name):
    def kinds(text):
        words = {"title": text, "summary": text, "notices": (text,), "warnings": (text,)}
        more = {"stages": (Stage(name=text),), "holds": (Held(reason=text, cause=text, fix=text),)}
        entry = EntryPlan(section="apps", name=text, leaves=False, outcome="held", **words, **more)
        page = as_markdown(Plan(stack=text, command="up", entries=(entry,), warnings=(text,)))
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
        inline = [child for token in tokens for child in token.children or ()]
        assert not any(mark in each.content for each in inline if each.type == "text" for mark in ("@", "https://"))
        return [each.type for each in (*tokens, *inline) if each.type not in ("text", "code_inline")]

    assert kinds(name) == kinds("plain")


@pytest.mark.parametrize(("files", "label"), [([], "tls.first"), (["first"], "tls.renamed")])
def test_a_renamed_stack_keeps_its_label_and_another_stack_does_not_get_it(tmp_path, files, label):
    stack = layout_of("shop").stack()
    stack.name = "tls.first"
    stack.up()
    (tmp_path / "Pulumi.yaml").write_text("name: tls")
    *_, path = (write_stack(tmp_path, stack.config, name) for name in (*files, "renamed"))
    assert label_on_cluster(read_stack(path), stack.view()) == label
