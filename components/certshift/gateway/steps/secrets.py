"""The Secrets that an app's ListenerSet uses: seeded from the old ones, issued, or the user's own. All are checked."""

from collections.abc import Iterator
from dataclasses import replace

from certshift.acme.limits import Order
from certshift.acme.solvers import is_acme
from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material, chain_fault
from certshift.errors import UnreadableError
from certshift.gateway.checks import renewal, trust
from certshift.gateway.observe.certificates import Slot, certifies, is_in_use
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import within
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import REFERENCE_GRANT
from certshift.gateway.steps import challenge
from certshift.gateway.steps.shim import is_shims, names_of
from certshift.kube.kinds import SECRET, TLS_SECRET
from certshift.kube.objects import Obj, describe, dig, name_of, namespace_of, owners_of
from certshift.kube.writes import Create, Delete, Patch, Write, ensure
from certshift.pki.adoption import not_yet_seen, seed_for, why_not_adopted
from certshift.pki.certificates import certificate_not_ready
from certshift.pki.inheritance import CertificateRecord, reshaping_fields, write_certificate
from certshift.pki.issuers import find_issuer, issuer_kind, issuer_not_ready, signers_of
from certshift.planning import Act, Hold, Reason, Step, Wait
from certshift.planning.records import name_taken
from certshift.planning.steps import together, unreadable
from certshift.values import parse_duration


def secret_precondition(move: Move) -> Wait | Hold | None:
    """What stands in the way of the app's certificates, known before any write."""
    if move.intent.issuer and (fault := issuer_not_ready(move.intent.issuer, move.namespace, move.world)):
        return fault
    faults = (_issued_fault(move, slot) if slot.wanted else _provided_fault(move, slot) for slot in move.certificates)
    return next(filter(None, faults), None)


def _provided_fault(move: Move, slot: Slot) -> Wait | Hold | None:
    if slot.blocked:
        # A host that joins its app now must not get a certificate that lacks its name.
        return None if certifies(move.app, slot.place, move.hostname) or move.app.set else still_blocked(move)
    return _unusable(move, slot) or _would_lapse(move, slot) or renewal.would_fail(move, slot, issues=False)


def _issued_fault(move: Move, slot: Slot) -> Wait | Hold | None:
    taken = move.cluster.get(CERTIFICATE, *slot.place) or move.cluster.get(TLS_SECRET, *slot.place)
    return (
        name_taken(taken, move.world.stack)
        or _record_damaged(move, slot)
        or _field_not_portable(move, slot)
        or trust.issuer_would_be_distrusted(move, slot)
        or trust.renewal_would_be_distrusted(move, slot)
        or renewal.would_fail(move, slot, issues=_issues(move, slot))
    )


def _record_damaged(move: Move, slot: Slot) -> Hold | None:
    try:
        for place in (slot.place, *([slot.model.place] if slot.model else [])):
            CertificateRecord.read(move.view.survey.certificate_of(*place))
    except UnreadableError as error:
        return unreadable(error)
    return None


def prepare_secret(move: Move, over_limit: Hold | None) -> Step | None:
    """The steps after which the set may refer to the Secrets."""
    issued = [slot for slot in move.certificates if slot.wanted]
    unproven = [slot for slot in issued if _is_to_be_made(move, slot) and not _is_copied_back(move, slot)]
    return (
        over_limit
        or challenge.prove(move, unproven, issues=any(_issues(move, slot) for slot in issued))
        or _grant(move)
        or together(_issue(move, slot) for slot in issued)
    )


def still_blocked(move: Move) -> Wait | None:
    if not (names := [slot.place[1] for slot in move.certificates if slot.blocked]):
        return None
    words = f"both Secrets of Certificate {move.namespace}/{names[0]} are served, so neither can change"
    return Wait(Reason.CERTIFICATE_PENDING, words)


def _grant(move: Move) -> Act | None:
    grants = manifests.secret_grants(move.intent, move.target.secrets, move.app.labels)
    pairs = ((move.cluster.get(REFERENCE_GRANT, namespace_of(each), name_of(each)), each) for each in grants)
    writes = [write for live, wanted in pairs for write in ensure(REFERENCE_GRANT, live, wanted)]
    names = " and ".join("/".join(place) for place in move.target.secrets if place[0] != move.namespace)
    return Act("GrantMade", f"let the ListenerSet use Secret {names}", writes) if writes else None


def _is_to_be_made(move: Move, slot: Slot) -> bool:
    live = move.cluster.get(CERTIFICATE, *slot.place)
    return slot.wanted is not None and (live is None or bool(reshaping_fields(live, slot.wanted)))


def _is_copied_back(move: Move, slot: Slot) -> bool:
    model = slot.model.secret if slot.model else None
    return model is not None and move.app.owns(model) and not why_not_kept(move, slot)


def _issues(move: Move, slot: Slot) -> bool:
    """Whether the next steps have the issuer sign."""
    return _is_to_be_made(move, slot) and bool(why_not_kept(move, slot))


def _issue(move: Move, slot: Slot) -> Act | Wait | Hold | None:
    wanted = renewal.mended(move, slot, issues=_issues(move, slot))
    certificate, secret = move.cluster.get(CERTIFICATE, *slot.place), move.cluster.get(TLS_SECRET, *slot.place)
    if _is_to_be_made(move, slot):
        model = slot.model.secret if slot.model and not why_not_kept(move, slot) else None
        if stale := _stale(move, slot, model):
            return Act("Tidied", f"deleted {', '.join(describe(each.obj) for each in stale)}, to start anew", stale)
        writes = write_certificate(None, wanted, slot.inherited)
        if model is None:
            return Act("CertificateRequested", f"asked {move.intent.issuer} for a certificate", writes)
        if secret is None:
            seed = Create(TLS_SECRET, seed_for(wanted, model, move.app.shared_labels))
            return Act("SecretSeeded", "copied the old certificate", [seed], announced=False)
        kept = Act("CertificateKept", "made a Certificate to adopt the copy of the old certificate", writes)
        return not_yet_seen([secret], move.world) or kept
    assert certificate is not None
    if writes := write_certificate(certificate, wanted, slot.inherited):
        return Act("CertificateUpdated", f"updated {describe(certificate)}", writes)
    if pending := certificate_not_ready(certificate, move.entry, move.world):
        return pending
    if secret is None:
        return Wait(Reason.CERTIFICATE_PENDING, f"Secret {'/'.join(slot.place)} is not there yet")
    if move.app.owner and move.app.owner not in owners_of(secret):
        change = Patch(TLS_SECRET, secret, {"metadata": {"ownerReferences": [*owners_of(secret), move.app.owner]}})
        return Act("OwnerSet", f"gave {describe(secret)} its owner", [change])
    return _unusable(move, slot)


def _stale(move: Move, slot: Slot, model: Obj | None) -> list[Write]:
    """What an earlier shape left under this name. Nothing serves it, and patching it would spend an order."""
    name = slot.place[1]
    certificate, secret = move.app.made(CERTIFICATE, name), move.app.made(TLS_SECRET, name)
    assert not (certificate or secret) or not is_in_use(move.app, name)
    # The Certificate goes first, or cert-manager would issue the Secret again.
    writes: list[Write] = [Delete(CERTIFICATE, certificate)] if certificate else []
    is_seed = not certificate and model and dig(secret, "data", "tls.crt") == model["data"]["tls.crt"]
    doomed = secret and any(owner["kind"] == CERTIFICATE.name for owner in owners_of(secret))
    return writes + ([Delete(TLS_SECRET, secret)] if secret and (doomed or not is_seed) else [])


def in_words(move: Move, slot: Slot) -> str:
    """For preview."""
    kind = f"{slot.algorithm} certificate" if len(move.certificates) > 1 else "certificate"
    if slot.wanted is None:
        return f"It uses Secret {'/'.join(slot.place)}."
    if not _is_to_be_made(move, slot):
        return f"Its {kind} has been asked for already."
    if why := why_not_kept(move, slot):
        return f"{move.intent.issuer} issues a new {kind}{f', as {why}' if slot.model else ''}."
    return f"Its {kind} is kept."


def reshaped(move: Move) -> str:
    """For the preview of an edit."""
    for slot in move.certificates if move.settled else ():
        served = move.view.survey.certificate_of(*slot.model.place) if slot.model else None
        if served and slot.wanted and _issues(move, slot):
            fields = [field for field in reshaping_fields(served, slot.wanted) if field != "secretName"]
            return (
                f"will get a certificate with other {', '.join(fields)}. It is issued into Secret "
                f"{'/'.join(slot.place)}, which nothing serves, and takes over only if clients would take it."
            )
    return ""


def why_not_kept(move: Move, slot: Slot) -> str:
    """Why the certificate that serves the app now cannot be adopted, or nothing if it can."""
    if slot.model is None or slot.model.secret is None or slot.wanted is None:
        return "there is none to keep"
    old = trust.servable(move, slot.model.secret, slot.model.names)
    if isinstance(old, Hold):
        return "the old one is not valid"
    certificate = move.view.survey.certificate_of(*slot.model.place)
    asked_for = dig(certificate, "spec") or (slot.inherited.spec if slot.inherited else None)
    return why_not_adopted(old, asked_for, slot.wanted["spec"], move.world.now) or (
        ""
        if _signed_by_issuer(move, slot.model.secret, old, renewed=certificate is not None)
        else f"the old one cannot be shown to come from {move.intent.issuer}"
    )


def _signed_by_issuer(move: Move, secret: Obj, old: Material, *, renewed: bool) -> bool:
    """cert-manager adopts a Secret on the word of its annotations, and never checks the signature."""
    ref, world = move.intent.issuer, move.world
    issuer = find_issuer(ref, move.namespace, world) if ref else None
    if ref is None or issuer is None:
        return False
    if signers := signers_of(ref, move.namespace, world):
        return chain_fault(old.leaf, (), signers[:1], world.now) is None
    if not trust.issued_by(secret, ref) or dig(issuer, "spec", "selfSigned") is not None:
        return False
    # An outside CA's own certificate is not on the cluster. Either the chain leads to the roots that clients trust, or
    # this very issuer renews it today.
    same = not issuer_kind(ref, world).namespaced or namespace_of(secret) == move.namespace
    return trust.is_trusted(move, old) or (renewed and same and dig(issuer, "spec", "ca") is None)


def _unusable(move: Move, slot: Slot) -> Hold | None:
    place = "/".join(slot.place)
    secret = move.cluster.get(TLS_SECRET, *slot.place) or move.cluster.get(SECRET, *slot.place)
    if secret is None:
        return Hold("SecretMissing", f"Secret {place} does not exist", "create it, or correct certificate.secretName")
    if secret.get("type") != "kubernetes.io/tls":
        return Hold("SecretInvalid", f"Secret {place} has type {secret.get('type')}", "make it kubernetes.io/tls")
    origin = slot.inherited is not None and slot.inherited.names_origin
    material = trust.servable(move, secret, tuple(dig(slot.wanted, "spec", "dnsNames")) if origin else ())
    if isinstance(material, Hold):
        return material
    if slot.wanted is None and move.world.now < (start := material.leaf.not_valid_before_utc):
        return Hold("SecretNotYetValid", f"The certificate in Secret {place} is valid from {start:%F %T} UTC", "wait")
    return trust.would_be_distrusted(move, slot, material)


def _field_not_portable(move: Move, slot: Slot) -> Hold | None:
    spec, ref = dig(slot.wanted, "spec"), move.intent.issuer
    for kind, store in (spec.get("keystores") or {}).items():
        name = dig(store, "passwordSecretRef", "name")
        if store.get("create") and not (name or store.get("password")):
            cause = f"The Certificate's keystores.{kind} has no password, as one written in the spec is not copied"
            return Hold("FieldNotPortable", cause, f"set spec.keystores.{kind}.passwordSecretRef in certManager")
        if store.get("create") and name and move.cluster.get(SECRET, move.namespace, name) is None:
            cause = (
                f"The Certificate's keystores.{kind} needs Secret {name}, which is not in namespace {move.namespace}"
            )
            return Hold(
                "FieldNotPortable", cause, "copy that Secret there, or set `spec: {keystores: ''}` in certManager"
            )
    if ref and ref.longest_leaf and "duration" in spec and parse_duration(spec["duration"]) > ref.longest_leaf:
        cause = f"The old Certificate's duration, {spec['duration']}, could outlive the intermediate of {ref}"
        return Hold("FieldNotPortable", cause, "give certManager a shorter duration")
    return None


def _would_lapse(move: Move, slot: Slot) -> Hold | None:
    certificate = move.view.survey.certificate_of(*slot.place) if move.old else None
    users = [each for each in move.topology.secret_users.get(slot.place, []) if each.parent == move.view.parent]
    staying = (each for each in users if not each.is_(move.old) and "hostname" in each.spec)
    if (
        certificate is None
        or not is_shims(certificate)
        or any(within(move.hostname, each.hostname) for each in staying)
    ):
        return None
    return Hold(
        "SecretWouldLapse",
        f"{describe(certificate)} comes from the Gateway's annotation, and would stop covering {move.hostname} once "
        "the old listener has gone",
        "use certificate.certManager, which gives the app a Certificate of its own",
    )


def orders_of(move: Move) -> Iterator[Order]:
    """The ACME orders that the app's next steps would place."""
    ref = move.intent.issuer
    issuer = find_issuer(ref, move.namespace, move.world) if ref else None
    for slot in move.certificates if is_acme(issuer) else ():
        if ref and issuer and slot.wanted and _issues(move, slot):
            yield Order.of(slot.wanted, issuer, ref.certificates_per_domain)
    for place in move.old.secrets if move.old else ():
        old = move.view.survey.certificate_of(*place)
        if old and is_shims(old) and (issuer := renewal.acme_issuer_of(old, move.world)):
            yield from _shims_order(move, old, issuer)


def _shims_order(move: Move, old: Obj, issuer: Obj) -> Iterator[Order]:
    """For the names that stay. Hosts that leave together cost one, and in waves each app may cost its own."""
    in_waves = move.view.intent.spec.wave_size is not None
    apps = [move.intent] if in_waves else move.world.wanted(AppIntent)
    leaving = {name for app in apps if app.spec.attach != "gateway" for name in app.hostnames}
    if rest := [name for name in names_of(old) if name not in leaving]:
        order = Order.of(old | {"spec": {"dnsNames": rest}}, issuer)
        yield replace(order, certificate=f"{order.certificate} without {move.intent.name}") if in_waves else order
