"""The `etcd` section."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from certshift.certs.kinds import CA_SECRET_SUFFIX
from certshift.etcd.kinds import CLUSTER_NAME_LABEL
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.certificates import CLIENT_USAGES, certificate_manifest
from certshift.pki.sources import IssuerLookup, IssuerRef, PlainSource
from certshift.planning import Intent
from certshift.values import DnsLabel, Duration, Model, ObjectName, split_address

KUBEADM_COMMON_NAME = "kube-apiserver-etcd-client"


def endpoint_address(endpoint: str) -> tuple[str, int]:
    """The host and port of `https://HOST:PORT` or `HOST:PORT`. Raises ValueError."""
    if endpoint.startswith("http://"):
        raise ValueError(f"{endpoint!r} is plaintext, and certshift speaks only TLS to etcd")
    host, port = split_address(endpoint.removeprefix("https://").removesuffix("/"))
    return host, port or 2379


def _endpoint(text: str) -> str:
    endpoint_address(text)
    return text


class EtcdProbe(Model):
    """How a certificate is tried against etcd."""

    endpoints: tuple[Annotated[str, AfterValidator(_endpoint)], ...] = ()
    """`HOST:PORT` of members or of tunnels to them. The default is the endpoints that the cluster's objects give."""
    required: bool = False
    """Write no certificate unless etcd has accepted it. By default one that is like the present one is."""
    vouch_for: str | None = None
    """A certificate that is unlike the present one and may be written untried, by the name that its hold gives."""
    status_only: bool = False
    """Open no connection to etcd. Outputs then say `probed: false`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.status_only and (self.required or self.endpoints):
            raise ValueError("statusOnly opens no connection, so it cannot go with required or endpoints")
        return self


class EtcdadmChange(Model):
    """Fields of the EtcdadmCluster. Where it differs, `up` pauses the control plane and then starts a rollout."""

    infrastructure_template: ObjectName | None = None
    """The name of the machine template."""
    etcdadm_config_spec: dict[str, Any] | None = None
    """Merged into `spec.etcdadmConfigSpec`. A list is replaced whole."""

    def as_spec(self) -> Obj:
        template = {"name": self.infrastructure_template} if self.infrastructure_template else None
        parts = {"infrastructureTemplate": template, "etcdadmConfigSpec": self.etcdadm_config_spec}
        return {key: value for key, value in parts.items() if value}


class EtcdSpec(Model):
    namespace: DnsLabel
    """The namespace of the Cluster API cluster."""
    cluster: ObjectName | None = None
    """The Cluster's name. The default is the entry's key."""
    roll_control_plane: bool = False
    """Replace the control-plane machines once after each renewal. Only new machines load a new certificate."""
    renew_before: Duration = timedelta(days=90)
    """Renew when the certificate has less than this left."""
    duration: Duration = timedelta(days=365)
    """A new certificate's lifetime. One that certshift signs never outlives its CA."""
    common_name: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The client's name. The default is the etcdadm controller's, or else the current certificate's, or kubeadm's."""
    certificate: PlainSource | None = None
    """For an etcd that etcdadm does not manage: `certManager`, with an issuer that signs under etcd's CA."""
    etcdadm: EtcdadmChange | None = None
    """Change the EtcdadmCluster, with the control plane paused first."""
    allow_early_renewal: bool = False
    """Replace an unusable certificate without waiting for an etcd rollout, which that certificate may be blocking."""
    ignore_other_writers: bool | None = None
    """Write the EtcdadmCluster and the control plane directly, although Git or a controller owns them."""
    probe: EtcdProbe = EtcdProbe()
    """How a certificate is tried against etcd."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.certificate and not self.certificate.cert_manager:
            raise ValueError("certificate takes only certManager, since Cluster API fixes the Secret's name")
        if self.certificate and self.etcdadm:
            raise ValueError("give certificate or etcdadm: cert-manager and etcdadm would overwrite each other")
        duration, renew_before = self.lifetimes
        if renew_before + timedelta(hours=1) > duration:
            raise ValueError("renewBefore must be at least an hour shorter than duration, or every run would renew")
        return self

    @property
    def lifetimes(self) -> tuple[timedelta, timedelta]:
        """`duration` and `renewBefore`. Under `certManager`, a duration alone renews with a third left."""
        issued = self.certificate.cert_manager if self.certificate else None
        if issued is None:
            return self.duration, self.renew_before
        duration = issued.duration or self.duration
        return duration, issued.renew_before or min(self.renew_before, duration / 3 if issued.duration else duration)


class EtcdIntent(Intent):
    section = "etcd"
    cluster: ObjectName
    spec: EtcdSpec
    issuer: IssuerRef | None = None

    @staticmethod
    def of(key: str, spec: EtcdSpec, issuers: IssuerLookup) -> "EtcdIntent":
        issued = spec.certificate.cert_manager if spec.certificate else None
        issuer = issuers(issued.issuer) if issued else None
        if issuer:
            issuer.check_leaf("the etcd client certificate", *spec.lifetimes)
        try:
            return EtcdIntent(key=key, cluster=spec.cluster or key, spec=spec, issuer=issuer)
        except ValueError:
            raise ValueError(f"{key!r} cannot be a Cluster's name; correct the key, or give `cluster`") from None

    @property
    def identity(self) -> str:
        return f"{self.spec.namespace}/{self.cluster}"

    @property
    def claim(self) -> str:
        return f"the Cluster {self.identity}"

    @property
    def client_secret(self) -> str:
        return f"{self.cluster}-apiserver-etcd-client"

    @property
    def trial(self) -> str:
        """A Certificate, and its Secret, with which a new kind of certificate is tried before it is used."""
        return f"certshift.{self.client_secret}"

    @property
    def managed_ca_secret(self) -> str:
        return self.cluster + CA_SECRET_SUFFIX

    @property
    def trusted_ca_secret(self) -> str:
        """What control-plane machines are given as etcd's CA."""
        return f"{self.cluster}-etcd"

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return [self.issuer] if self.issuer else []

    def manifests(self) -> Sequence[Obj]:
        return [without_nulls(self.certificate_manifest({}))] if self.issuer else []

    def certificate_manifest(self, labels: dict[str, str], current_name: str | None = None) -> Obj:
        assert self.issuer and self.spec.certificate and self.spec.certificate.cert_manager
        duration, renew_before = self.spec.lifetimes
        found = certificate_manifest(
            self.spec.namespace,
            self.client_secret,
            self.spec.certificate.cert_manager.model_copy(update={"duration": duration, "renew_before": renew_before}),
            self.issuer,
            (),
            # Cluster API reads only Secrets that have its label.
            labels | {CLUSTER_NAME_LABEL: self.cluster},
            usages=CLIENT_USAGES,
        )
        found["spec"]["commonName"] = self.spec.common_name or current_name or KUBEADM_COMMON_NAME
        return found
