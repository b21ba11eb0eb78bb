"""An app with several hostnames."""

from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from certshift.engine.subjects import decode, encode
from certshift.stack.model import StackFile
from tests.support.envoy_model import NEW, OLD
from tests.support.fake_acme import stack_of
from tests.support.journeys import specs
from tests.support.layouts import random_layout
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic
from tests.unit.gateway.test_adopt import adopt

HOST, WWW = "shop.lab.test", "www.lab.test"
CERTIFICATE = ("Certificate", "shop", f"{HOST}-listener-tls")


def with_www(layout):
    layout.app("www", "shop", routed=False)
    del layout.config["apps"]["www"]
    layout.find("HTTPRoute", "shop")["spec"] |= {
        "hostnames": [HOST, WWW],
        "parentRefs": [layout.ref("tls-shop"), layout.ref("tls-www")],
    }


def hosts_and_names(stack):
    (found,) = (obj for key, obj in stack.cluster.objects.items() if key[0] == "ListenerSet")
    return [each["hostname"] for each in found["spec"]["listeners"]], stack.cluster.objects[CERTIFICATE]["spec"][
        "dnsNames"
    ]


def test_two_hosts_keep_the_certificate_that_they_share(layout):
    with_www(layout)
    layout.find("Certificate", "shop-cert")["spec"]["dnsNames"].append(WWW)
    layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "shop-tls"
    layout.config["apps"]["shop"]["extraHostnames"] = [WWW]
    stack = stack_of(layout, lag=1)
    start = specs(stack.cluster)
    Traffic(layout, stack.cluster)
    assert outcomes(stack.up()) == {"shop": "onListenerSet", f"shop/{WWW}": "onListenerSet"}
    assert (hosts_and_names(stack), stack.cluster.issuances) == (([HOST, WWW], [HOST, WWW]), [])
    stack.destroy()
    assert specs(stack.cluster) == start


def test_an_app_gains_and_loses_a_host_of_the_gateway(layout):
    with_www(layout)
    stack = stack_of(layout, lag=1)
    Traffic(layout, stack.cluster)
    stack.up()
    stack.apps["shop"]["extraHostnames"] = [WWW]
    assert (set(outcomes(stack.up()).values()), stack.writes) == ({"Http2WouldBeLost"}, [])
    layout.keep_http2()
    stack.cluster.store(layout.objects[-1])
    all_in(stack.up(), "onListenerSet")
    assert hosts_and_names(stack) == ([HOST, WWW], [HOST, WWW])
    del stack.apps["shop"]["extraHostnames"]
    assert outcomes(stack.up()) == {"shop": "onListenerSet"}
    assert (hosts_and_names(stack), len(stack.cluster.issuances)) == (([HOST], [HOST]), 2)


def test_a_host_that_only_the_app_ever_served_goes_only_when_that_is_allowed(layout):
    layout.namespace("shop")
    layout.config["apps"]["shop"] |= {"extraHostnames": [WWW], "service": {"name": "shop"}, "allowHttp1": True}
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.model().request(443, WWW, WWW).status == 200
    del stack.apps["shop"]["extraHostnames"]
    with pytest.raises(Exception, match=f"list apps.shop/{WWW} in certshift:allowDelete"):
        stack.up()
    stack.config["allowDelete"] = [f"apps.shop/{WWW}"]
    all_in(stack.up(), "onListenerSet")
    assert hosts_and_names(stack) == ([HOST], [HOST])
    stack.up()
    assert stack.writes == []


def test_each_host_is_stored_as_an_entry_that_knows_the_whole_app(layout):
    layout.config["apps"]["shop"]["extraHostnames"] = [WWW, "*.shop.test"]
    intents, _ = StackFile.model_validate(layout.config).resolve(Path())
    apps = [each for each in decode(encode(intents)) if each.section == "apps"]
    assert sorted(each.key for each in apps) == ["shop", "shop/*.shop.test", f"shop/{WWW}"]
    for app in apps:
        assert {hostname: app.for_host(hostname) for hostname in app.hostnames} == {
            each.spec.hostname: each for each in apps
        }


def test_adopt_finds_one_app_before_the_move_and_all_that_was_said_after_it(layout):
    with_www(layout)
    layout.find("Certificate", "shop-cert")["spec"] |= {"dnsNames": [HOST, WWW], "subject": {"countries": ["NZ"]}}
    layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "shop-tls"
    stack = stack_of(layout)
    draft = adopt(stack)
    (entry,) = draft.sections["apps"].values()
    assert (entry["hostname"], entry["extraHostnames"], draft.held) == (WWW, [HOST], {})
    said = {"labels": {"team": "a"}, "spec": {"subject": "", "revisionHistoryLimit": 2}}
    entry["certificate"]["certManager"] |= said
    stack.config = draft.sections
    all_in(stack.up(), "onListenerSet")
    assert list(adopt(stack).sections["apps"].values()) == [entry]


@pytest.mark.parametrize("stated", [None, {"algorithm": "RSA"}, {"algorithm": "ECDSA"}])
def test_what_adopt_prints_for_a_moved_app_changes_nothing(layout, stated):
    del layout.find("Certificate", "shop-cert")["spec"]["privateKey"]
    layout.config["apps"]["shop"]["certificate"]["certManager"]["privateKey"] = stated
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    printed = adopt(stack).sections["apps"]["shop"]["certificate"]["certManager"]
    assert printed == {"issuer": "lab-ca", "privateKey": stated or {"algorithm": "RSA"}}
    stack.apps["shop"]["certificate"]["certManager"] = printed | {"issuer": "lab"}
    stack.up()
    assert stack.writes == []


def joined_journey(seed):
    """The apps of a random layout become the hosts of one. Returns how many moved."""
    random = Random(seed)
    layout = random_layout(random)
    if not any(obj["kind"] == "ClientTrafficPolicy" for obj in layout.objects):
        layout.keep_http2()
    (name, first), *others = layout.config["apps"].items()
    first |= {
        "extraHostnames": [each["hostname"] for _, each in others],
        "certificate": {"certManager": {"issuer": "lab"}},
    }
    layout.config["apps"] = {name: first}
    stack = stack_of(layout, random.choice([OLD, NEW]), lag=random.choice([0, 1, 2]), random=random)
    start = specs(stack.cluster)
    Traffic(layout, stack.cluster)
    try:
        for run in (stack.up, stack.destroy):
            with suppress(Killed):
                run(random.randint(1, 20))
            stack.cluster.settle()
            reports = run()
            assert not stack.timed_out
            stack.cluster.settle()
            if reports:
                moved = list(outcomes(reports).values()).count("onListenerSet")
                assert (run(), stack.writes) == (reports, [])
        assert specs(stack.cluster) == start
    except Exception as error:
        error.add_note("\n".join(stack.log[-40:]))
        raise
    return moved


def test_hosts_of_any_layout_move_as_one_app_and_go_back():
    assert sum(map(joined_journey, range(6))) > 6
