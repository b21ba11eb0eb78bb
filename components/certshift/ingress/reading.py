"""Reading annotations and ConfigMap keys. What cannot be converted is noted as a loss, and then counts as absent."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from certshift.ingress.controller import Nginx, truth
from certshift.ingress.table import ANNOTATIONS, CONFIG_MAP_KEYS, DEFAULTS, Fate, Row, row_of
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, describe, namespace_of

_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_OFF = ("", "off", "false", "0")


class Loss(NamedTuple):
    """Something that nginx does, and the Gateway would not."""

    name: str
    """What `acceptLoss` calls it."""
    where: str
    why: str

    def __str__(self) -> str:
        return f"{self.name} on {self.where} ({self.why})"


@dataclass
class Findings:
    losses: dict[Loss, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Values:
    nginx: Nginx
    own: Mapping[str, str]
    where: str
    namespace: str
    findings: Findings
    fallback: "Values | None" = None
    """The ConfigMap, for an Ingress."""

    @staticmethod
    def of_config_map(nginx: Nginx, findings: Findings) -> "Values":
        namespace, name = nginx.config_map or ("", "")
        own = {key: value.strip() for key, value in nginx.settings.items()}
        return Values(nginx, own, f"ConfigMap {namespace}/{name}", namespace, findings)._judged(CONFIG_MAP_KEYS)

    def of_ingress(self, ingress: Obj) -> "Values":
        own = self.nginx.annotations(ingress)
        return Values(self.nginx, own, describe(ingress), namespace_of(ingress), self.findings, self)._judged(
            ANNOTATIONS
        )

    def _judged(self, table: tuple[Row, ...]) -> "Values":
        for name, value in self.own.items():
            row = row_of(name, table)
            if row.fate is Fate.HOLDS and value not in (_OFF if row.names != "*" else ("",)):
                self.lose(name, row.note)
        return self

    def _holder(self, name: str) -> "Values":
        return self.fallback if self.fallback and name in DEFAULTS and not self.own.get(name) else self

    def lose(self, name: str, why: str) -> None:
        self.findings.losses[Loss(name, self._holder(name).where, why)] = None

    def warn(self, sentence: str) -> None:
        self.findings.warnings[sentence] = None

    def text(self, name: str, default: str = "") -> str:
        return self._holder(name).own.get(name) or default

    def items(self, name: str, default: str = "") -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.text(name, default).split(",")))))

    def matching(self, name: str, pattern: str, what: str, default: str = "") -> str:
        if (text := self.text(name)) and not re.fullmatch(pattern, text, re.ASCII):
            self.lose(name, f"{text[:80]!r} is not {what}")
            return default
        return text or default

    def flag(self, name: str, default: bool = False) -> bool:
        found = truth(text := self.text(name))
        if text and found is None:
            self.lose(name, f"{text[:80]!r} is neither true nor false")
        return default if found is None else found

    def number(self, name: str, default: int) -> int:
        return int(self.matching(name, r"\d{1,10}", "a whole number", str(default)))

    def duration(self, name: str, default: int) -> str:
        return as_duration(self.number(name, default))

    def networks(self, name: str) -> tuple[str, ...]:
        try:
            listed = self.items(name) or filter(None, [self.text(name)])
            return tuple(str(ipaddress.ip_network(each, strict=False)) for each in listed)
        except ValueError as error:
            self.lose(name, str(error))
            return ()

    def header_names(self, name: str) -> tuple[str, ...]:
        if all(map(_HEADER.fullmatch, names := self.items(name))):
            return tuple(dict.fromkeys(each.lower() for each in names))
        self.lose(name, "it is not a list of header names")
        return ()

    def secret(self, name: str) -> Obj | None:
        namespace, secret = self._place(name)
        found = self.nginx.cluster.get(SECRET, namespace, secret) if secret else None
        # ingress-nginx refuses this too, or one team could borrow another's Secret.
        if namespace != self.namespace and not (
            self.fallback and self.fallback.flag("allow-cross-namespace-resources")
        ):
            self.lose(name, f"the controller does not allow a Secret in another namespace, such as {namespace}")
            return None
        if found is None:
            self.lose(name, f"Secret {namespace}/{secret} does not exist" if secret else "it is missing")
        return found

    def headers(self, name: str) -> dict[str, str]:
        """Those in the ConfigMap that the value names."""
        if not self.text(name):
            return {}
        found = self.nginx.cluster.get(CONFIG_MAP, *self._place(name))
        data: dict[str, str] = (found or {}).get("data") or {}
        odd = [key for key, value in data.items() if not _HEADER.fullmatch(key) or not is_plain(value.strip())]
        if found is None or odd:
            self.lose(name, f"the header {odd[0]} is not plain text" if odd else "its ConfigMap does not exist")
        return {key.lower(): value.strip() for key, value in data.items() if key not in odd}

    def _place(self, name: str) -> tuple[str, str]:
        namespace, _, rest = self.text(name).rpartition("/")
        return namespace or self.namespace, rest


def is_plain(value: str) -> bool:
    """Whether it is a header value with no nginx variable."""
    return re.fullmatch(r"[ -#%-~]*", value) is not None


def literal(value: str) -> str:
    """Envoy expands `%NAME%` in a header's value."""
    return value.replace("%", "%%")


def as_duration(seconds: int) -> str:
    """The Gateway API allows five digits for each unit."""
    return f"{seconds}s" if seconds < 100_000 else f"{min(seconds // 3600, 99_999)}h{seconds % 3600}s"
