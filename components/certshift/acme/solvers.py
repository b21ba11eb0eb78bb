"""Which of an ACME issuer's solvers cert-manager picks for a name, and where its HTTP-01 route attaches."""

from collections.abc import Mapping

from certshift.kube.objects import Obj, dig

CHALLENGE_PATH = "/.well-known/acme-challenge/"
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"
PARENT_KIND, PARENT_NAME, PARENT_NAMESPACE = (
    f"acme.cert-manager.io/http01-parentref{part}" for part in ("kind", "name", "namespace")
)


def is_acme(issuer: Obj | None) -> bool:
    return dig(issuer, "spec", "acme") is not None


def pick_solver(issuer: Obj, name: str, labels: Mapping[str, str]) -> Obj | None:
    """`labels` are the Certificate's. Of solvers that fit equally well, the first is taken."""
    types = ("dns01",) if name.startswith("*.") else ("dns01", "http01")
    usable = (each for each in dig(issuer, "spec", "acme", "solvers") or [] if any(kind in each for kind in types))
    ranked = [(rank, each) for each in usable if (rank := _rank(each.get("selector") or {}, name, labels))]
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _rank(selector: Obj, name: str, labels: Mapping[str, str]) -> tuple[bool, int, int] | None:
    """Every part must match. A listed name outranks the longest zone, which outranks the most labels."""
    names, wanted = selector.get("dnsNames") or [], selector.get("matchLabels") or {}
    zones = [zone.lower().removesuffix(".") for zone in selector.get("dnsZones") or []]
    depth = max((zone.count(".") + 1 for zone in zones if f".{name}".endswith(f".{zone}")), default=0)
    if (names and name not in names) or (zones and not depth) or not wanted.items() <= labels.items():
        return None
    return bool(names), depth, len(wanted)


def solver_parents(solver: Obj, annotations: Mapping[str, str], namespace: str) -> list[Obj]:
    """The `parentRefs` of the route that cert-manager makes in the Certificate's namespace. Empty if it makes none."""
    refs: list[Obj] = dig(solver, "http01", "gatewayHTTPRoute", "parentRefs") or []
    kind, name = annotations.get(PARENT_KIND), annotations.get(PARENT_NAME)
    if kind is None or name is None:
        return refs if kind == name else []
    added = {"kind": kind, "namespace": annotations.get(PARENT_NAMESPACE) or namespace, "name": name}
    return [*(ref for ref in refs if not added.items() <= ({"kind": kind} | ref).items()), added]
