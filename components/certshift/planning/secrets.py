"""Keeping the values that Pulumi marks as secret out of messages and out of records on the cluster."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from certshift.values import normalize_hostname, short_hash

HIDDEN = "[secret]"
"""Stands for a secret in a message, and for a value that only Pulumi can decrypt."""
_SHORTEST = 3
"""As in Pulumi's own output. Masking anything shorter would garble every message."""


def leaves(value: Any) -> Iterator[str]:
    """Every scalar in a tree, as text."""
    if isinstance(value, BaseModel):
        yield from leaves(value.model_dump(mode="json", exclude_unset=True))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield str(value)


def redact(text: str, secrets: Collection[str]) -> str:
    pattern = _pattern(frozenset(secrets))
    return pattern.sub(HIDDEN, text) if pattern else text


@lru_cache(maxsize=64)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str] | None:
    forms = {form for secret in secrets for form in _forms(secret) if len(form) >= _SHORTEST}
    longest_first = sorted(forms, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, [HIDDEN, *longest_first])), re.IGNORECASE) if forms else None


def _forms(secret: str) -> Iterator[str]:
    """The ways in which a message may quote it."""
    yield from (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], *map(str.strip, secret.splitlines()))
    with suppress(ValueError):
        yield normalize_hostname(secret).removeprefix("*.")


def conceal(value: Any, secrets: Collection[str]) -> Any:
    """A tree with a digest in place of each secret, so that a record can still show that one has changed."""
    if isinstance(value, dict):
        return {key: conceal(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [conceal(item, secrets) for item in value]
    return _digest(value) if str(value) in secrets else value


def reveal(concealed: Any, known: Any) -> Any:
    """`concealed`, with the values of `known` where they are the same, or cannot be compared."""
    if isinstance(concealed, dict) and isinstance(known, dict):
        return {key: reveal(item, known.get(key)) for key, item in concealed.items()}
    if isinstance(concealed, list) and isinstance(known, list) and len(concealed) == len(known):
        return list(map(reveal, concealed, known))
    is_digest = isinstance(concealed, str) and concealed.startswith(HIDDEN)
    return known if known == HIDDEN or (is_digest and concealed == _digest(known)) else concealed


def _digest(value: Any) -> str:
    return HIDDEN + short_hash(json.dumps(value))
