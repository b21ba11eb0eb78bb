"""certshift's guards, each with a way to take it out. The judge has to notice every one."""

from certshift.gateway.checks import at_rest
from certshift.gateway.controllers.envoy.controller import EnvoyGateway
from certshift.gateway.cutover import verify
from certshift.gateway.guards import holds
from certshift.gateway.observe.rewrites import NO_REWRITES
from certshift.gateway.steps import curtain, policies, retirement, routes
from tests.support.messy.on_fake import play_on_fake


def _nothing(*_, **__):
    return None


GUARDS = {
    "rewriting the routes": (EnvoyGateway, "rewrites", lambda *_: NO_REWRITES),
    "draining a shared listener": (verify, "drain_source", _nothing),
    "a curtain before a guarded route": (curtain, "_lacks_guard", _nothing),
    "copying the policies": (policies, "carry_over", _nothing),
    "holding a policy that cannot be copied": (holds, "_not_portable", _nothing),
    "holding the loss of HTTP/2": (EnvoyGateway, "would_degrade", _nothing),
    "moving narrow routes first": (routes, "narrowness", lambda route: route.key),
    "keeping a Secret that is in use": (retirement, "first_user", _nothing),
    "asking again at rest": (at_rest, "look", lambda *_, **__: at_rest.Verdict(True, "A real request confirmed it")),
}


def first_complaint(monkeypatch, guard, seeds):
    """The first seed at which the judge objects, and its words."""
    monkeypatch.setattr(*GUARDS[guard])
    for seed in seeds:
        try:
            play_on_fake(seed)
        except AssertionError as error:
            return seed, str(error).partition("\n")[0]
    return None
