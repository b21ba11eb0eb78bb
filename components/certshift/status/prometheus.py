"""The report in Prometheus's text format, for a textfile collector or a Pushgateway."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from certshift.status.report import SEVERITIES, CertificateStatus, Status

GAUGES = {
    "status_timestamp_seconds": "When the report was made.",
    "findings": "The number of findings.",
    "entry_info": "An entry's state and reason.",
    "entry_severity": "The entry's gravest finding, its certificates' included: 0 none, 1 warning, 2 critical.",
    "entry_activity": "Whether a move, a rotation or a pause of the control plane is under way.",
    "finding_info": "A finding, by its reason.",
    "certificate_info": "A certificate's issuer and serial.",
    "certificate_severity": "The certificate's gravest finding: 0 none, 1 warning, 2 critical.",
    "certificate_expiry_timestamp_seconds": "The earliest expiry in the certificate's chain.",
    "certificate_life_left_ratio": "The least share of its lifetime that a certificate of the chain has left.",
    "certificate_served_is_stored": "Whether the served certificate is the stored one. Absent if that is not known.",
}
Labels = dict[str, str]
Sample = tuple[str, Labels, float]


def as_prometheus(status: Status) -> str:
    registry, gauges = CollectorRegistry(), {}
    for name, labels, value in _samples(status):
        if name not in gauges:
            gauges[name] = Gauge(f"certshift_{name}", GAUGES[name], ["stack", *labels], registry=registry)
        gauges[name].labels(stack=status.stack, **labels).set(value)
    return generate_latest(registry).decode().removesuffix("\n")


def _samples(status: Status) -> Iterator[Sample]:
    yield "status_timestamp_seconds", {}, int(status.time.timestamp())
    severities = [finding.severity for _, finding in status.findings()]
    for severity in SEVERITIES[1:]:
        yield "findings", {"severity": severity}, severities.count(severity)
    for entry in status.entries:
        labels = {"section": entry.section, "name": entry.name}
        yield "entry_info", labels | {"state": entry.state, "reason": entry.reason}, 1
        yield "entry_severity", labels, SEVERITIES.index(entry.severity)
        for activity in entry.activities:
            yield "entry_activity", labels | {"kind": activity.kind}, 1
        for finding in entry.all_findings:
            yield "finding_info", labels | {"severity": finding.severity, "reason": finding.reason}, 1
        for each in entry.certificates:
            yield from _certificate(each, labels | {"role": each.role, "secret": f"{each.namespace}/{each.secret}"})


def _certificate(certificate: CertificateStatus, labels: Labels) -> Iterator[Sample]:
    yield "certificate_severity", labels, SEVERITIES.index(certificate.severity)
    if certificate.expires and certificate.life_left is not None:
        yield "certificate_info", labels | {"issuer": certificate.issuer, "serial": certificate.chain[0].serial}, 1
        yield "certificate_expiry_timestamp_seconds", labels, int(certificate.expires.timestamp())
        yield "certificate_life_left_ratio", labels, certificate.life_left
    if certificate.served.state in ("same", "different"):
        yield "certificate_served_is_stored", labels, int(certificate.served.state == "same")
