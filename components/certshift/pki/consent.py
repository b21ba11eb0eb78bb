"""Keys that accept harm, such as `allowDisruption`. A value counts for one change, and covers no later one.

A value is bound to the entry as it reads when the change begins, and is spent once the entry is next at rest.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter, WithJsonSchema

from certshift.kube.writes import Patch
from certshift.pki.authority import issuers_of, read_authority
from certshift.pki.model import IssuerIntent
from certshift.planning import Act, Commit, Decision, Done, Entry, Hold, Intent, Need, Reason, Step, World
from certshift.planning.notes import Notes
from certshift.planning.records import Record
from certshift.values import short_hash

ALWAYS = "always"
_WORDS = rf"^({ALWAYS}|for-[A-Za-z0-9._-]{{1,60}})$"
_SPENT = ""
_NO_CHANGE = {"probe", "clients", "allow_disruption", "allow_data_loss", "bridge_roots", "ignore_other_writers"}
"""Keys whose edit leaves a change under way the same change."""


def _allowance(value: Any) -> bool | str:
    if isinstance(value, str) and re.fullmatch(_WORDS, value):
        return value
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"{value!r} is none of true, false, {ALWAYS}, or a name such as for-new-root") from None


Allowance = Annotated[
    bool | str,
    PlainValidator(_allowance),
    WithJsonSchema({"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": _WORDS}]}),
]


class ConsentRecord(Record):
    annotation = "certshift.io/consent"
    used: dict[str, dict[str, str]]
    """By key and value, a digest of the entry that the value is in use for. Empty once the value is spent."""


@dataclass(frozen=True)
class Consent:
    intent: Intent
    notes: Notes
    key: str
    value: bool | str | None

    @property
    def given(self) -> bool:
        return self.value == ALWAYS or (bool(self.value) and self.used.get(self.word, self.wish) == self.wish)

    @property
    def setting(self) -> str:
        """What to put in the stack file to accept the change that is asked for now."""
        fresh = f"for-{short_hash(self.wish + ','.join(sorted(self.used)))}" if "true" in self.used else "true"
        return f"{self.key}: {fresh}"

    @property
    def needs(self) -> list[Need]:
        return [self.notes.need] if self.counts_once else []

    def hold(self, reason: str, cause: str, fix: str) -> Hold | None:
        """The hold, unless the stack file accepts this change."""
        if self.given:
            return None
        stale = f"{cause.rstrip('.')}. `{self.key}: {self.word}` was set for an earlier change"
        return Hold(reason, stale if self.value else cause, fix)

    @property
    def word(self) -> str:
        return "true" if self.value is True else str(self.value)

    @property
    def counts_once(self) -> bool:
        return bool(self.value) and self.value != ALWAYS

    @cached_property
    def used(self) -> dict[str, str]:
        record = ConsentRecord.read(self.notes.obj)
        return record.used.get(self.key, {}) if record else {}

    @cached_property
    def wish(self) -> str:
        """Only what the stack file says counts, so that a later release's defaults change no digest."""
        spec = self.intent.model_dump(mode="json", exclude_defaults=True, exclude={"spec": _NO_CHANGE})["spec"]
        cas = {each.key: each.spec.private_ca for each in self.notes.world.wanted(IssuerIntent)}
        refs = issuers_of(self.intent)
        roots = [(str(ref), ca.generation if (ca := cas.get(ref.made_by or "")) else None) for ref in refs]
        return short_hash(json.dumps([spec, roots], sort_keys=True))


def tend(decision: Decision, *consents: Consent) -> Decision:
    """The entry's decision, after or with the write that keeps the record of its consents."""
    notes, step = consents[0].notes, decision.step
    at_rest = isinstance(step, Done) and _issuers_at_rest(consents[0].intent, notes.world)
    used = {each.key: values for each in consents if (values := _used_after(each, step, at_rest))}
    warnings = [_left_set(each) for each in consents if each.value and isinstance(step, Done)]
    decision = replace(decision, warnings=[*decision.warnings, *warnings])
    changed = " and ".join(each.key for each in consents if used.get(each.key, {}) != each.used)
    if not changed:
        return decision
    gone = {ConsentRecord.annotation: None}
    write = notes.write(ConsentRecord(used=used).annotations(notes.obj) if used else gone)
    if isinstance(step, Act):
        return replace(decision, step=replace(step, writes=[write, *step.writes]))
    message = f"Noting that {changed} " + ("covers no later change" if used else "was taken out")
    preview = decision.preview or f"{message}. After that: {step.message}"
    return replace(decision, step=Act("NotingConsent", message, [write]), preview=preview)


def _used_after(consent: Consent, step: Step, at_rest: bool) -> dict[str, str]:
    if not consent.counts_once:
        return {}
    if at_rest:
        return dict.fromkeys([*consent.used, consent.word], _SPENT)
    return {consent.word: consent.wish} | consent.used if _begins(step) else consent.used


def _begins(step: Step) -> bool:
    """Making new objects and keeping records only prepare a change, and the entry may still be corrected meanwhile."""
    if isinstance(step, Commit) or step.reason == Reason.OWNED_BY_CONTROLLER:
        return True  # The change may be made at any time from now on, with no run to see it.
    patches = [write for write in step.writes if isinstance(write, Patch)] if isinstance(step, Act) else []
    return any(part for patch in patches for key, part in patch.changes.items() if key != "metadata")


def _issuers_at_rest(intent: Intent, world: World) -> bool:
    """An entry is done after each phase of a CA's rotation, and that is still one change."""
    for ref in issuers_of(intent):
        last = world.last_decision(Entry("issuers", ref.made_by)) if ref.made_by else None
        authority = read_authority(ref, world)
        if (last and not isinstance(last.step, Done)) or (authority and authority.phase != "stable"):
            return False
    return True


def _left_set(consent: Consent) -> str:
    if consent.value == ALWAYS:
        return f"{consent.key} is {ALWAYS}, so no change that it covers is ever held."
    return f"{consent.key} is still set. It covers no later change, so remove it."
