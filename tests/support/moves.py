"""Short ways to set up and to watch the move of one app, `shop`, on the fake cluster."""

from tests.support.layouts import WILDCARD, Layout
from tests.support.scene import all_in

HOST, SHARED_HOST = "shop.lab.test", "shop.shared.lab.test"
GATEWAY, ROUTE, SET = ("Gateway", "gateway", "shared"), ("HTTPRoute", "shop", "shop"), ("ListenerSet", "shop", HOST)


def layout_of(*names):
    layout = Layout()
    for name in names:
        layout.app(name)
    return layout


def on_wildcard():
    """`shop` is on a wildcard listener, beside a catch-all route."""
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    layout.route(layout.home, "landing", [], [layout.ref("https")])
    layout.app("shop", on="https")
    return layout


def moved(layout, *version):
    stack = layout.stack(*version)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    return stack


def reply(stack, host=HOST):
    stack.cluster.settle()
    return stack.cluster.envoy.request(443, host, host)


def said(report):
    return " ".join([report["message"], *report.get("warnings", [])])
