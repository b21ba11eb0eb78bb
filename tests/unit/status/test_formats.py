import json
import re
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from certshift.planning.inventory import Sighting
from certshift.status.page import as_page, forest
from certshift.status.prometheus import as_prometheus
from certshift.status.report import ActivityStatus, EntryStatus, Finding, Status, Thresholds
from certshift.status.table import as_table
from tests.support.authorities import issue
from tests.support.statuses import CA, ROOT, judged, stored

HOSTILE = [
    '"><script>alert(1)</script><img src=//a.test>',
    "`<b>`</style></title><!--",
    "{{ 7 * 7 }}{% raw %}&amp;",
    'a"} 1\ncertshift_findings{severity="\\',
    "\x1b[2J[bold red]\r\u202e",
]


def entry(name, *certificates, **more):
    fields = {"state": "onListenerSet", "reason": "Moved", "message": "It serves", "probed": True} | more
    return EntryStatus(section="apps", name=name, certificates=certificates, **fields)


def report(*entries, stack="prod"):
    return Status(stack=stack, time=datetime.now(UTC), thresholds=Thresholds(), entries=entries)


SOUND = judged(stored())
SOUND = judged(stored(), sightings=[Sighting("https://web", SOUND.chain[0].fingerprint)])
STALE = judged(stored(issue("late", issue("brief", ROOT, ca=True, days=30))), sightings=[Sighting("pod", "other")])
MIXED = report(entry("web", SOUND), entry("late", STALE), entry("gone", judged()), entry("plain", state="disabled"))


def everywhere(text):
    """A report with this text in every field that a stack file, a cluster or a certificate fills."""
    link = SOUND.chain[0].model_copy(update=dict.fromkeys(("name", "subject", "issuer", "key"), text))
    finding = Finding(severity="warning", reason=text, cause=text, fix=text, trail=(text,))
    served = SOUND.served.model_copy(update={"detail": text})
    named = dict.fromkeys(("role", "namespace", "secret", "certificate", "issuer"), text)
    certificate = SOUND.model_copy(
        update=named | {"dns_names": (text,), "chain": (link,), "served": served, "findings": (finding,)}
    )
    words = dict.fromkeys(("state", "reason", "message"), text)
    moving = ActivityStatus(kind="move", message=text)
    return report(entry(text, certificate, notes=(text,), activities=(moving,), **words), stack=text)


class Page(HTMLParser):
    def __init__(self, status):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(as_page(status))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def shape(self):
        return [(tag, list(attributes)) for tag, attributes in self.tags if tag != "code"]


def samples(status):
    families = text_string_to_metric_families(as_prometheus(status) + "\n")
    return [sample for family in families for sample in family.samples]


def test_the_table():
    lines = [re.split(r"  +", line) for line in as_table(MIXED).plain.splitlines()]
    assert lines[0] == ["ENTRY", "STATE", "CERTIFICATE", "ISSUER", "EXPIRES", "LIFE LEFT", "SERVED", "HEALTH"]
    web, late, gone, plain = lines[1:5]
    assert web[:4] + web[5:] == ["apps.web", "onListenerSet", "app/web", "intermediate", "98%", "as stored", "ok"]
    assert late[4].endswith("(in 29 days, its CA)") and late[-2:] == ["different", "critical"]
    assert (gone[3:], plain[1:]) == (["-", "-", "-", "not seen", "critical"], ["disabled", *"-----", "ok"])
    assert lines[-1] == ["4 entries, 3 certificates: 2 critical, 0 warnings."]


def test_json():
    dump = json.loads(MIXED.model_dump_json())
    [late] = dump["entries"][1]["certificates"]
    assert (dump["version"], dump["severity"], late["served"]["state"]) == (1, "critical", "different")
    assert late["expires"] == late["chain"][1]["notAfter"] < late["chain"][0]["notAfter"]


def test_prometheus():
    def values(metric):
        return {each.labels.get("name"): each.value for each in samples(MIXED) if each.name == f"certshift_{metric}"}

    assert values("certificate_served_is_stored") == {"web": 1, "late": 0}
    assert values("entry_severity") == {"web": 0, "late": 2, "gone": 2, "plain": 0}
    assert values("certificate_expiry_timestamp_seconds") == {
        "web": SOUND.chain[0].not_after.timestamp(),
        "late": STALE.chain[1].not_after.timestamp(),
    }


def test_prometheus_repeats_no_series():
    twice = Finding(severity="warning", reason="Same", cause="")
    found = [(each.name, *each.labels.items()) for each in samples(report(entry("a", findings=(twice, twice))))]
    assert len(found) == len(set(found))


def test_the_page_fetches_nothing_and_runs_nothing():
    page = Page(MIXED)
    assert {"findings", "timeline", "trust", "entries"} <= {attributes.get("id") for _, attributes in page.tags}
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in page.tags}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in page.tags)
    assert "url(" not in page.text and "@import" not in page.text


def test_the_timeline_puts_the_earliest_first_and_draws_it_shortest():
    bars = [attributes["style"] for _, attributes in Page(MIXED).tags if attributes.get("class") == "bar"]
    late, web = (float(re.search(r"[\d.]+", style)[0]) for style in bars)
    assert 0 < late < web <= 100


def test_the_chain_of_trust_joins_what_shares_a_ca():
    [root] = forest(report(entry("a", SOUND), entry("b", judged(stored(issue("b", CA)))), entry("c", STALE)))
    assert {each.link.name: [leaf.link.name for leaf in each.ordered] for each in root.ordered} == {
        "intermediate": ["b", "web"],
        "brief": ["late"],
    }


def test_a_long_page_is_folded_but_loses_nothing():
    many = report(*(entry(f"app-{number}", judged(stored(issue(f"host-{number}", CA)))) for number in range(40)))
    page = Page(many)
    assert "15 more" in page.text and all(f"host-{number}" in page.text for number in range(40))


@pytest.mark.parametrize("status", [report(), report(entry("a", judged(stored(issue("a", CA, days=-1)))))])
def test_an_empty_stack_and_one_with_nothing_valid_are_drawn(status):
    assert "prod" in Page(status).text and samples(status) and as_table(status).plain


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_stays_text_in_the_page(text):
    page = Page(everywhere(text))
    assert page.shape == Page(everywhere("plain")).shape
    assert page.text.count(text) >= 10


@settings(max_examples=50)
@given(st.sampled_from(HOSTILE) | st.text('a\\"n\n{},=# ', min_size=1))
@example(HOSTILE[3])
def test_hostile_text_stays_a_label_s_value(text):
    found = samples(everywhere(text))
    assert [each.name for each in found] == [each.name for each in samples(everywhere("plain"))]
    assert all(each.labels["stack"] == each.labels.get("name", text) == text for each in found)


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_cannot_steer_the_terminal(text):
    lines = as_table(everywhere(text)).plain.split("\n")
    assert all(map(str.isprintable, lines)) and len(lines) == len(as_table(everywhere("plain")).plain.split("\n"))
