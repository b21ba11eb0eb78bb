"""Stands in for multigres-operator, faults included.

Like the real one, it changes pods before it makes Certificates and waits for no issuer, stores every public
certificate in `generated-certs`, and deletes the Secrets with the Certificates when TLS is turned off.
"""

import hashlib
from pathlib import Path
from typing import Literal

from certshift_lab import crds
from certshift_lab.kube import Kube, Object, is_true
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, SECRET, manifest
from certshift_lab.stand_ins.base import StandInOperator, controlled_by
from certshift_lab.stand_ins.multigres_shards import StandInShards, has_tls, identity, labels, tls_volumes
from certshift_lab.stand_ins.pods import Applier, StandInPods, deployment, pod_spec

MULTIGRES_CLUSTER = ("multigres.com/v1alpha1", "MultigresCluster")
Release = Literal["current", "calls-in-plaintext", "never-calls"]
"""The older two make no client certificate. The oldest does not call the poolers, and so reports Healthy."""


def install_crds(kube: Kube, root: Path = crds.REDUCED, *, issuer_name: bool = True) -> None:
    crds.replace(kube, *load_crds(root, issuer_name=issuer_name))


def load_crds(root: Path = crds.REDUCED, *, issuer_name: bool = True) -> list[Object]:
    """The CRDs at hand are older than `issuerName`, so it is added here."""
    found = crds.load("multigres", root)
    for crd in found:
        if issuer_name and crd["spec"]["names"]["kind"] == MULTIGRES_CLUSTER[1]:
            schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
            schema["properties"]["spec"]["properties"]["issuerName"] = {"type": "string"}
    return found


def cluster_spec(**more: object) -> Object:
    password = {"name": "superuser", "key": "password"}
    return {"postgresPasswordSecretRef": password, "cells": [{"name": "a", "zoneId": "lab-1"}], **more}


def common_name(name: str) -> str:
    return name if len(name) <= 64 else f"{name[:55]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class StandInMultigresOperator(StandInOperator):
    def __init__(self, kube: Kube, namespace: str, node: str = "", release: Release = "current") -> None:
        super().__init__(kube, namespace)
        self.release = release
        self.pods = StandInPods(kube, namespace, node)
        self._applier = Applier(kube, "multigres-operator")
        self.shards = StandInShards(self, self.pods, self._applier)

    def close(self) -> None:
        self.shards.close()

    def reconcile(self) -> None:
        for cluster in self.kube.list(*MULTIGRES_CLUSTER, self.namespace):
            rolled = self._reconcile_deployments(cluster)
            self._reconcile_certificates(cluster)
            healthy = self.shards.reconcile(cluster, self.release) and rolled
            phase = "Healthy" if healthy else "Progressing"
            self.set_status(cluster, {"observedGeneration": cluster["metadata"]["generation"], "phase": phase})

    def _reconcile_deployments(self, cluster: Object) -> bool:
        present, pods, rolled = self.kube.list(*DEPLOYMENT, self.namespace), self.pods.present(), []
        for component in ("multiadmin", "multigateway", "multiorch"):
            volumes = tls_volumes(cluster, component)
            if component == "multigateway" and cluster["spec"].get("certCommonName"):
                volumes["public-tls"] = "generated-certs"
            name, spec = f"{cluster['metadata']['name']}-{component}", pod_spec(component, None, volumes)
            live = self._applier.apply(deployment(cluster, name, labels(cluster, component), {}, spec), present)
            pod = self.pods.newest_pod(live, pods)
            if not is_true(pod, "Ready") and self.pods.can_start(pod):
                self.pods.mark_running(pod, "198.19.211.254")
            rolled.append(self.pods.finish_roll(live, pods if pod in pods else [*pods, pod]))
        return all(rolled)

    def _reconcile_certificates(self, cluster: Object) -> None:
        wanted = []
        if has_tls(cluster):
            for component in ("multiadmin", "multigateway", "multiorch", "multipooler"):
                name = identity(cluster, component)
                names = [name, *([identity(cluster, "multipooler")] if component == "multigateway" else [])]
                wanted.append(_certificate(cluster, name, name, names, "server auth", "client auth"))
            if self.release == "current":
                name = identity(cluster, "multigres-operator")
                wanted.append(_certificate(cluster, name, name, [], "client auth"))
        if public := cluster["spec"].get("certCommonName"):
            names = list(dict.fromkeys((public, public.removeprefix("db."))))
            wanted.append(_certificate(cluster, public, "generated-certs", names, "server auth"))
        present = self.kube.list(*CERTIFICATE, self.namespace)
        for live in present:
            owned = live["metadata"].get("ownerReferences") == controlled_by(cluster)["ownerReferences"]
            if owned and all(each["metadata"]["name"] != live["metadata"]["name"] for each in wanted):
                self.kube.delete(*CERTIFICATE, self.namespace, live["metadata"]["name"])
                self.kube.delete(*SECRET, self.namespace, live["spec"]["secretName"])
        for each in wanted:
            self._applier.apply(each, present)


def _certificate(cluster: Object, name: str, secret: str, names: list[str], *usages: str) -> Object:
    issuer = cluster["spec"].get("issuerName") or "supabase-issuer"
    spec = {
        "secretName": secret,
        **({"dnsNames": names} if names else {}),
        "commonName": common_name(name),
        "duration": "44640h0m0s",
        "privateKey": {"algorithm": "RSA", "size": 2048},
        "usages": ["digital signature", "key encipherment", *usages],
        "issuerRef": {"group": "cert-manager.io", "kind": "ClusterIssuer", "name": issuer},
    }
    return manifest(*CERTIFICATE, cluster["metadata"]["namespace"], name, metadata=controlled_by(cluster), spec=spec)
