"""What will happen to an app, in plain words."""

from certshift.gateway.checks import preconditions
from certshift.gateway.checks.evidence import neighbours, probes_wanted
from certshift.gateway.observe.move import Move
from certshift.gateway.steps import policies
from certshift.gateway.steps.drain import drain_seconds
from certshift.gateway.steps.secrets import why_not_kept
from certshift.kube.objects import describe
from certshift.values import format_duration


def moving(move: Move) -> str:
    if move.settled:
        return ""
    if leaving := preconditions.predecessor_leaving(move):
        return f"will move {move.hostname} to {move.set_parent}. {leaving.message}."
    if move.source is None:
        service = f", and a route to Service {move.app.spec.service.name}" if move.app.spec.service else ""
        return f"will be served at https://{move.hostname} by a new {move.set_parent}{service}. {_certificate(move)}"
    routes = ", ".join(map(str, move.routes)) or "no route"
    sentences = [
        f"will move {move.hostname} from {move.source} to {move.set_parent}, with {routes}.",
        _certificate(move),
    ]
    if twins := ", ".join(describe(policy) for _, policy in policies.scoped_to(move, move.source)):
        sentences.append(f"Carried over first: {twins}.")
    if move.shared:
        others = ", ".join(neighbours(move)) or "none are known"
        sentences.append(
            f"That listener is shared: it points at a copy of its Secret for {drain_seconds(move.site):g}s, which "
            f"drains its other hosts' connections too ({others})."
        )
    elif move.origin and move.origin.certificate and move.app.secret not in move.source.secrets:
        window = format_duration(move.site.intent.spec.rollback_window)
        sentences.append(f"The old Certificate is kept for {window}, for going back.")
    checked = (
        "Real requests are compared before and after." if probes_wanted(move) else "It is checked by status alone."
    )
    return " ".join([*sentences, checked])


def returning(move: Move) -> str:
    return f"will move {move.hostname} back to {move.source}, and then delete {move.set_parent} and its Certificate."


def _certificate(move: Move) -> str:
    if move.app.issuer is None:
        return f"It uses Secret {'/'.join(move.app.secret)}."
    why = why_not_kept(move)
    reason = f", as {why}" if move.source else ""
    return f"{move.app.issuer} issues a new certificate{reason}." if why else "Its certificate is kept."
