"""A move neither ends nor changes a record that external-dns keeps."""

import pytest

from tests.support.moves import layout_of, on_wildcard, said
from tests.support.scene import all_in, outcomes

SOURCE, SETS = "--source=gateway-httproute", "--gateway-listener-sets"


@pytest.mark.parametrize(
    ("tag", "arguments", "outcome"),
    [
        ("v0.21.0", [SOURCE], "DnsWouldChange"),
        ("v0.21.0", ["--source", "gateway-httproute"], "DnsWouldChange"),
        ("v0.21.0", [SOURCE, f"{SETS}=false"], "DnsWouldChange"),
        ("v0.20.0", [SOURCE, SETS], "DnsWouldChange"),
        ("v0.21.0", [SOURCE, SETS], "onListenerSet"),
        ("v0.20.0", ["--source=service"], "onListenerSet"),
        ("v0.20.0", [SOURCE, "--domain-filter=other.test"], "onListenerSet"),
        ("v0.20.0", [SOURCE, "--policy=upsert-only"], "onListenerSet"),
    ],
)
def test_an_install_that_would_delete_the_record_holds_the_app(tag, arguments, outcome):
    layout = layout_of("shop")
    layout.deployment("dns", f"external-dns:{tag}", arguments)
    assert outcomes(layout.stack().up()) == {"shop": outcome}


def test_variables_count_as_flags_and_the_stack_file_can_accept_the_change():
    layout = layout_of("shop")
    layout.deployment("dns", "external-dns:v0.21.0")
    (container,) = layout.find("Deployment", "dns")["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": "EXTERNAL_DNS_SOURCE", "value": "service\ngateway-httproute"}]
    stack = layout.stack()
    assert outcomes(stack.up()) == {"shop": "DnsWouldChange"}
    stack.apps["shop"]["allowDnsChange"] = True
    all_in(stack.up(), "onListenerSet")
    assert "no longer keeps the record" in said(stack.reports["apps"]["shop"])


def test_a_route_does_not_hide_its_hostnames_from_a_running_install():
    layout = on_wildcard()
    layout.deployment("dns", "external-dns:v0.21.0", [SOURCE, SETS])
    stack = layout.stack()
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "DnsWouldChange"}, [])
    stack.cluster.patch(("Deployment", "gateway", "dns"), {"spec": {"replicas": 0}})
    all_in(stack.up(), "onListenerSet")
