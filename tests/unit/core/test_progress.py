"""What a run says of many entries."""

from hypothesis import given
from hypothesis import strategies as st

from certshift.engine.progress import folded
from certshift.planning import Entry


def detached(name):
    change = f'set spec.parentRefs to [{{"kind": "ListenerSet", "name": "{name}.test", "namespace": "{name}"}}]'
    return (
        f"`kubectl apply` manages HTTPRoute {name}/{name}, and would detach it again. Commit this at its source: "
        f"in HTTPRoute {name}/{name}, {change}."
    )


def unrouted(name):
    return f"No route serves {name}.test yet. Attach one to ListenerSet {name}/{name}.test, or give the app a service."


def warned(words, *names):
    return [(Entry("apps", name), words(name)) for name in names]


def test_a_crowd_of_alike_warnings_takes_one_line_and_hides_no_other():
    crowd, odd = warned(detached, "shop", "blog", "wiki", "mail"), warned(unrouted, "wiki")
    more = "3 more like it, for apps.blog, apps.wiki, apps.mail: see the plan."
    assert list(folded(crowd[:2] + odd + crowd[2:], "the plan")) == [(crowd[0][0], f"{detached('shop')} {more}"), *odd]


def test_a_few_entries_keep_every_warning():
    few = warned(detached, "shop", "blog", "wiki") + [(Entry("apps", "shop"), detached(f"r{n}")) for n in range(5)]
    assert list(folded(few, "the plan")) == few


@given(st.lists(st.from_regex("[a-z]{1,8}", fullmatch=True), unique=True, max_size=40), st.integers(0, 40))
def test_each_kind_of_warning_is_said_in_few_lines(names, cut):
    groups = warned(detached, *names[:cut]), warned(unrouted, *names[cut:])
    said = list(folded([*groups[0], *groups[1]], "the plan"))
    assert len(said) <= 6
    for (entry, first), *_ in filter(None, groups):
        assert any(each == entry and words.startswith(first) for each, words in said)
