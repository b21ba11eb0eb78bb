"""Gateways and apps with their references resolved, and the names of what certshift makes for an app."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from certshift.gateway.spec import manifests
from certshift.gateway.spec.model import AppSpec, GatewaySpec
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.sources import CertManager, IssuerLookup, IssuerRef, PrivateKey
from certshift.planning import Entry, Intent
from certshift.values import Hostname, fit_name, short_hash

ASIDE = "-next"
"""Ends the name under which a Certificate's successor is tried."""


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
    key_given: bool | None = None
    """The stack file asks for the default key in words, so the old type of key is not inherited."""
    part_of: Hostname | None = None
    """For one of an app's `extraHostnames`, which is then `spec.hostname`: the app's own hostname."""

    @staticmethod
    def of(key: str, spec: AppSpec, gateway: GatewaySpec, issuers: IssuerLookup) -> "AppIntent":
        # Not in the model: a stored part has its own hostname in both keys.
        hosts = [spec.hostname, *(spec.extra_hostnames or ())]
        if twice := next((host for host in hosts if hosts.count(host) > 1), None):
            raise ValueError(f"{twice} is given twice in hostname and extraHostnames; keep one of them")
        issued = spec.certificate.cert_manager if spec.certificate else None
        if issued and (ref := issuers(issued.issuer)).made_by:
            ref.check_leaf("the certificate", issued.duration, issued.renew_before)
        return AppIntent(
            key=key,
            spec=AppSpec.model_validate({name: getattr(spec, name) for name in AppSpec.model_fields}),
            gateway_namespace=gateway.namespace,
            gateway_name=gateway.name,
            issuer=issuers(issued.issuer) if issued else None,
            key_given=(issued and issued.private_key == PrivateKey() and bool(issued.private_key.model_fields_set))
            or None,
        )

    def parts(self) -> Sequence["AppIntent"]:
        """Each host is an entry of its own, so that it moves, is held and leaves the stack by itself."""
        return [self] if self.part_of else [self.for_host(hostname) for hostname in self.hostnames]

    @property
    def declared_as(self) -> Entry:
        return self.for_host(self.hostnames[0]).entry

    def for_host(self, hostname: str) -> "AppIntent":
        if hostname == self.spec.hostname:
            return self
        main, key = self.hostnames[0], self.key.removesuffix(f"/{self.spec.hostname}") if self.part_of else self.key
        own = {"key": key, "part_of": None} if hostname == main else {"key": f"{key}/{hostname}", "part_of": main}
        # The two change places, so that the spec stays valid and still has every host.
        others = tuple(main if each == hostname else each for each in self.hostnames[1:])
        spec = self.spec.model_copy(update={"hostname": hostname, "extra_hostnames": others})
        return self.model_copy(update=own | {"spec": spec})

    @property
    def hostnames(self) -> tuple[str, ...]:
        """Of the whole app."""
        main, spec = self.part_of or self.spec.hostname, self.spec
        return (main, *(spec.hostname if each == main else each for each in spec.extra_hostnames or ()))

    @property
    def source(self) -> CertManager | None:
        return self.spec.certificate.cert_manager if self.spec.certificate else None

    @property
    def inherits(self) -> bool:
        return self.source is not None and self.source.inherit is not False

    @property
    def stated_algorithm(self) -> str:
        """Empty where the stack file leaves it to the old certificate."""
        key = self.source.private_key if self.source else None
        return key.algorithm if key and (self.key_given or key != PrivateKey()) else ""

    @property
    def gateway(self) -> str:
        """The identity of the app's gateway."""
        return f"{self.gateway_namespace}/{self.gateway_name}"

    @property
    def identity(self) -> str:
        return f"{self.gateway}/{self.spec.namespace}/{self.name}" + (f"/{self.host_name}" if self.part_of else "")

    @property
    def title(self) -> str:
        return self.spec.hostname

    @property
    def claim(self) -> str:
        return f"{self.spec.hostname}:{self.spec.port or 443} on Gateway {self.gateway}"

    @property
    def name(self) -> str:
        """Of the app's ListenerSet. It follows the hostname, so that the app's key can change."""
        return self._name_for(self.hostnames[0])

    @property
    def host_name(self) -> str:
        """Of what each host has for itself, such as the HTTPRoute to its `service`."""
        return self._name_for(self.spec.hostname)

    def _name_for(self, hostname: str) -> str:
        port = f"-{self.spec.port}" if self.spec.port not in (None, 443) else ""
        return fit_name(hostname.replace("*", "wildcard") + port, 200)

    @property
    def host(self) -> manifests.Host:
        suffix = f"-{short_hash(self.spec.hostname)}" if self.part_of else ""
        return manifests.Host(self.spec.hostname, self.spec.port, manifests.SET_LISTENER + suffix)

    @property
    def hosts(self) -> tuple[manifests.Host, ...]:
        return tuple(self.for_host(hostname).host for hostname in self.hostnames)

    @property
    def issued_name(self) -> str:
        """Of the app's Certificate and its Secret."""
        return self.issued_name_for("")

    @property
    def issued_names(self) -> list[str]:
        """Every name that one of the app's Certificates can have."""
        return [self.issued_name_for(key) + end for key in ("", "RSA", "ECDSA") for end in ("", ASIDE)]

    def issued_name_for(self, algorithm: str) -> str:
        """Of the further Certificate that a host with two types of key has."""
        return f"{self.name}-listener{algorithm and '-'}{algorithm.lower()}-tls"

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
        return [without_nulls(found) for found in manifests.declared(self)] if not self.part_of else []
