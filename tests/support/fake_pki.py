"""A fake cluster for the `issuers` and `clusters` planners: one server and one client."""

import re

import yaml

from certshift.certs.material import read_certificates
from certshift.cluster import planner as clusters
from certshift.cluster.leases import ClientRecord, lease_labels
from certshift.engine.run import reports_of
from certshift.pki import subject as issuers
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.tls import TlsResult
from tests.support.fake_issuance import FakeIssuance

SOURCES = {"server": "orders-server-tls", "client": "orders-operator-client-tls"}
FILES = [(side, file) for side in SOURCES for file in ("leaf", "roots")]


def advised_vouch(words):
    """The `vouchFor` that a hold's fix gives."""
    return yaml.safe_load(re.search(r"add (\{.*?\}) to the issuer's vouchFor", words)[1])


class FakePki(FakeIssuance):
    planners = (issuers.converge, clusters.converge)
    watched = False
    """Whether calls must work after each file that `settle` loads."""

    def __init__(self, **entry):
        super().__init__()
        self.loaded, self.state, self.settings = {}, {}, {}
        self.entry = {"namespace": "prod", "issuer": "internal", "service": {"port": 443}} | entry
        self.reporting = self.reachable = True
        self.put("v1", "Service", "prod", "orders", spec={"selector": {"app": "orders"}, "ports": [{"port": 443}]})
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.put("v1", "Pod", "prod", "orders-0", {"labels": {"app": "orders"}}, status=ready)
        self.want()

    def want(self, vouch=None, **ca):
        issuers = {"internal": {"privateCA": ca, "vouchFor": vouch}}
        self.begin({"issuers": issuers, "clusters": {"orders": self.entry}} | self.settings, reports=self.state)

    def up(self, vouch=None, loading=FILES, **ca):
        """A whole run, whose reports go into Pulumi's state. Returns the decisions."""
        self.want(vouch, **ca)
        self.acts.clear()
        decisions = self.settle(loading)
        self.state = reports_of(decisions)
        return decisions

    def ca_keys(self):
        return {name for kind, namespace, name in self.objects if (kind, namespace) == ("Secret", "cert-manager")}

    def load(self, side, file):
        trust = self.objects.get(("ConfigMap", "prod", "orders-ca-bundle"), {}).get("data", {}).get("ca.crt", "")
        pem = trust.encode() if file == "roots" else self.files("prod", SOURCES[side]).get("tls.crt", b"")
        self.loaded[side, file] = read_certificates(pem) or self.loaded.get((side, file), ())
        leaf, roots = self.loaded.get(("client", "leaf")), self.loaded.get(("client", "roots"))
        if leaf and roots and self.reporting:
            record = ClientRecord.of(leaf[0], roots).annotations()
            metadata = {"labels": lease_labels(SOURCES["client"]), "annotations": record}
            spec = {"renewTime": self.now.isoformat(), "leaseDurationSeconds": 3600, "holderIdentity": "operator-0"}
            self.put("coordination.k8s.io/v1", "Lease", "prod", "operator", metadata, spec=spec)

    def calls_work(self):
        pairs = (("client", "server"), ("server", "client"))
        return all(self._trusts(self.loaded[one, "roots"], self.loaded[other, "leaf"]) for one, other in pairs)

    def settle(self, loading=FILES):
        for _ in range(500):
            for file in loading:
                self.load(*file)
                assert not self.watched or self.calls_work(), self.acts
            decisions = self.step()
            if not any(decision.pending for decision in decisions):
                return decisions
        raise AssertionError(f"it does not end: {decisions}")

    def _run(self, probe):
        if not isinstance(probe, GrpcProbe):
            return ""
        if not self.reachable:
            return TlsResult("unreachable", "Unreachable", "no port forward")
        served = self.loaded.get(("server", "leaf"), ())
        if not self._trusts(read_certificates(probe.roots), served):
            return TlsResult("refused", "ServerUntrusted", served=served)
        chain = read_certificates(self.files(*probe.client_secret)["tls.crt"]) if probe.client_secret else ()
        trusted = self._trusts(self.loaded["server", "roots"], chain)
        return TlsResult(*(("answered", "OK") if trusted else ("refused", "ClientUntrusted")), served=served)
