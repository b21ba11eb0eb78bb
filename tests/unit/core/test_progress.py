"""What a run says of many entries."""

import re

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
    more = "The same goes for apps.blog, apps.wiki, apps.mail, each with its own name in place of shop."
    assert list(folded(crowd[:2] + odd + crowd[2:])) == [(crowd[0][0], f"{detached('shop')} {more}"), *odd]


def test_a_few_entries_keep_every_warning():
    few = warned(detached, "shop", "blog", "wiki")
    assert list(folded(few)) == few


def test_a_warning_that_differs_in_one_word_is_said():
    later = warned(lambda name: f"The CA of {name} expires on 2027-11-01.", "east", "west", "north", "south")
    soon = warned(lambda name: f"The CA of {name} expires on 2027-01-02.", "edge")
    assert list(folded(later + soon))[1:] == soon


@given(st.lists(st.from_regex("[a-z]{1,8}", fullmatch=True), unique=True, max_size=40), st.integers(0, 40))
def test_every_warning_can_be_read_back_from_what_is_said(names, cut):
    warnings, read = warned(detached, *names[:cut]) + warned(unrouted, *names[cut:]), set()
    for entry, said in folded(warnings):
        words, _, more = said.partition(" The same goes for ")
        others = re.findall(r"apps\.(\w+)", more)
        read |= {(Entry("apps", name), words.replace(entry.name, name)) for name in (entry.name, *others)}
    assert read == set(warnings)
