"""Gateways and apps with their references resolved, and the names of what certshift makes for an app."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from certshift.gateway.spec import manifests
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.sources import IssuerLookup, IssuerRef
from certshift.planning import Intent
from certshift.values import fit_name


def _read_ca_file(path: Path) -> bytes:
    with path.open("rb") as stream:
        if len(pem := stream.read(8 * 2**20 + 1)) > 8 * 2**20:
            raise ValueError("it is larger than the limit of 8 MiB")
    return pem


class GatewayIntent(Intent):
    section = "gateways"
    spec: GatewaySpec
    roots: str = ""
    """The certificates of `probe.caFile`, which need not exist where the stack is destroyed."""

    @staticmethod
    def of(key: str, spec: GatewaySpec, project: Path) -> "GatewayIntent":
        """Raises ValueError if the CA file cannot be used."""
        ca_file, bundle = spec.probe.ca_file, spec.probe.ca_bundle
        if not (ca_file or bundle):
            return GatewayIntent(key=key, spec=spec)
        from certshift.certs.material import read_certificates, to_pem

        path = project / Path(ca_file or "").expanduser()
        what = "probe.caBundle" if bundle else f"probe.caFile {path}"
        try:
            roots = read_certificates(bundle.encode() if bundle else _read_ca_file(path))
        except (OSError, ValueError) as error:
            raise ValueError(f"{what} cannot be read: {getattr(error, 'strerror', error)}") from None
        if not roots:
            raise ValueError(f"{what} holds no PEM certificate")
        return GatewayIntent(key=key, spec=spec, roots=to_pem(roots).decode())

    @property
    def identity(self) -> str:
        return f"{self.spec.namespace}/{self.spec.name}"

    def manifests(self) -> Sequence[Obj]:
        return [without_nulls(manifests.gateway(self.spec, {}))] if self.spec.create else []


class AppIntent(Intent):
    section = "apps"
    spec: AppSpec
    gateway_namespace: str
    gateway_name: str
    issuer: IssuerRef | None = None

    @staticmethod
    def of(key: str, spec: AppSpec, gateway: GatewaySpec, issuers: IssuerLookup) -> "AppIntent":
        issued = spec.certificate.cert_manager if spec.certificate else None
        if issued and (ref := issuers(issued.issuer)).made_by:
            ref.check_leaf("the certificate", issued.duration, issued.renew_before)
        return AppIntent(
            key=key,
            spec=AppSpec.model_validate({name: getattr(spec, name) for name in AppSpec.model_fields}),
            gateway_namespace=gateway.namespace,
            gateway_name=gateway.name,
            issuer=issuers(issued.issuer) if issued else None,
        )

    @property
    def gateway(self) -> str:
        """The identity of the app's gateway."""
        return f"{self.gateway_namespace}/{self.gateway_name}"

    @property
    def identity(self) -> str:
        return f"{self.gateway}/{self.spec.namespace}/{self.name}"

    @property
    def claim(self) -> str:
        return f"{self.spec.hostname}:{self.spec.port or 443} on Gateway {self.gateway}"

    @property
    def name(self) -> str:
        """Of the app's ListenerSet and HTTPRoute. It follows the hostname, so that the app's key can change."""
        port = f"-{self.spec.port}" if self.spec.port not in (None, 443) else ""
        return fit_name(self.spec.hostname.replace("*", "wildcard") + port, 200)

    @property
    def hosts(self) -> tuple[manifests.Host, ...]:
        return (manifests.Host(self.spec.hostname, self.spec.port, manifests.SET_LISTENER),)

    @property
    def issued_name(self) -> str:
        """Of the app's Certificate and its Secret."""
        return f"{self.name}-listener-tls"

    @property
    def secret(self) -> tuple[str, str]:
        """The namespace and name of the Secret that the ListenerSet uses, whatever its source."""
        source = self.spec.certificate
        if source and source.secret_name:
            return source.namespace or self.spec.namespace, source.secret_name
        return self.spec.namespace, self.issued_name

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return [self.issuer] if self.issuer else []

    def manifests(self) -> Sequence[Obj]:
        return [without_nulls(found) for found in manifests.declared(self)]
