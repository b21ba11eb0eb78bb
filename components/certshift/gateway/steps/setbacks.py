"""A change that made a host answer worse is not tried again until something that bears on the host has changed."""

import json

from certshift.gateway.checks.evidence import Inconclusive, fingerprints, policies_near
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import plain_rules
from certshift.gateway.spec.kinds import GATEWAY
from certshift.kube.objects import annotations_of, describe, dig
from certshift.kube.writes import Patch, annotate
from certshift.planning import Act, Hold, Reason
from certshift.values import short_hash

_ANNOTATION = "certshift.io/setback"
"""On the Gateway, which outlives the set. The value is a digest of the circumstances, a space, and what was seen."""


def _key(move: Move) -> str:
    return f"{_ANNOTATION}.{move.app.id}"


def _circumstances(move: Move) -> str:
    view, listener = move.view, move.source_listener
    facts = (
        move.intent.model_dump_json(exclude_none=True),
        view.intent.model_dump_json(exclude_none=True),
        listener and listener.spec,
        [dig(view.gateway, "spec", key) for key in ("tls", "infrastructure", "gatewayClassName")],
        [(route.key, route.hostnames, plain_rules(route)) for route in move.routes],
        {describe(each): each.get("spec") for each in policies_near(move)},
        fingerprints(move, move.target),
    )
    return short_hash(json.dumps(facts, sort_keys=True))


def recalled(move: Move) -> Hold | None:
    digest, _, cause = annotations_of(move.view.gateway).get(_key(move), "").partition(" ")
    if not digest or digest != _circumstances(move):
        return None
    parent = move.view.parent
    return Hold(
        Reason.PROBE_WORSE,
        f"{cause}. The change was undone",
        "find what differs before and after it. It is tried again once the entry, its listener, routes or policies "
        f"change, or after `kubectl annotate --namespace {parent.namespace} gateway {parent.name} {_key(move)}-`",
    )


def remember(move: Move, hold: Hold) -> Act | Hold:
    """For a change that has been undone in full."""
    if hold.reason != Reason.PROBE_WORSE or isinstance(hold, Inconclusive) or move.was_refused(Reason.SETBACK_NOTED):
        return hold
    note = _noting(move, f"{_circumstances(move)} {hold.cause}")
    return recalled(move) or Act(Reason.SETBACK_NOTED, f"noted why {move.hostname} went back", [note], optional=True)


def forget(move: Move) -> Act | None:
    noted = _key(move) in annotations_of(move.view.gateway)
    return Act("SetbackForgotten", f"dropped the note on {move.hostname}", [_noting(move, None)]) if noted else None


def _noting(move: Move, text: str | None) -> Patch:
    return annotate(GATEWAY, move.view.gateway, {_key(move): text})
