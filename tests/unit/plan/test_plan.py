"""`certshift plan`, held against what a run then does on the fake cluster."""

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
from tests.support.moves import layout_of, on_wildcard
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
