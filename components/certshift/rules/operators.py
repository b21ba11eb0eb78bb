"""Rules about the operators' resources. Those of one operator alone are in its own package, and are wrapped here."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER
from certshift.certs.material import covers
from certshift.etcd.rules import unreadable_ca
from certshift.files.mistakes import KeyPath
from certshift.kube.kinds import SECRET
from certshift.multigres.kinds import DEFAULT_ISSUER, MULTIGRES_CLUSTER
from certshift.planning import steps
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, flag, get, text, texts
from certshift.rules.rule import Fault, Options, matches, rule
from certshift.rules.secrets import certificates_for, names_of, secret_of, sources_of
from certshift.temporal import rules as temporal
from certshift.temporal.hierarchy import TEMPORAL_CLUSTER
from certshift.valkey import rules as valkey
from certshift.valkey.kinds import LAYOUTS, NEWEST, VALKEY_CLUSTER, VALKEY_NODE

_VALKEY = (VALKEY_CLUSTER, VALKEY_NODE)
_SERVER, _CLIENT = "server auth", "client auth"
_PLAIN_USAGES = {"signing", "digital signature", "content commitment", "key encipherment", "key agreement"}
_PLAIN_USAGES |= {"data encipherment", "cert sign", "crl sign", "encipher only", "decipher only"}
_VALKEY_USAGES = {"server": (_SERVER, _CLIENT), "outbound": (_CLIENT,), "operator": (_CLIENT,)}
_ENVIRONMENT_LABELS = ("environment", "env", "app.kubernetes.io/environment")


class ProductionOptions(Options):
    production: tuple[str, ...] = ("prod", "production", "prod-*", "production-*", "*-prod", "*-production")
    """Patterns for the stack's name, the namespace, or the `environment` or `env` label."""


class GenerationOptions(Options):
    generation: Annotated[int, Field(ge=1, le=NEWEST)] = NEWEST
    """The installed CRD: 1 up to valkey-operator 0.4, 2 for 0.5, and 3 after that."""


class SharingOptions(Options):
    share_default_issuer: bool = False
    """Let clusters share `supabase-issuer`, the only issuer of an operator whose CRD has no `issuerName`."""


@rule("mtls-off-in-production", MULTIGRES_CLUSTER, TEMPORAL_CLUSTER, *_VALKEY)
def mtls_off(manifest: Manifest, options: ProductionOptions) -> Iterator[Fault]:
    """Multigres, Temporal and Valkey use TLS in production."""
    labels = (text(manifest.obj, "metadata", "labels", key) for key in _ENVIRONMENT_LABELS)
    if matches(options.production, manifest.stack, manifest.namespace, *labels):
        for path, fix in _switched_off(manifest):
            yield Fault(manifest, path, "this traffic is plaintext in production", fix)


def _switched_off(manifest: Manifest) -> Iterator[tuple[KeyPath, str]]:
    switches: list[KeyPath] = []
    if manifest.type[1] == MULTIGRES_CLUSTER.name:
        switches = [("spec", "internalTLS", "enabled")]
    elif manifest.type[1] == TEMPORAL_CLUSTER.name:
        # A service mesh encrypts by itself.
        if text(manifest.obj, "spec", "mTLS", "provider", default="cert-manager") == "cert-manager":
            switches = [("spec", "mTLS", feature, "enabled") for feature in ("internode", "frontend")]
    elif not manifest.partial and not any(
        get(manifest.obj, *each.block) is not None for each in LAYOUTS[manifest.type[1]]
    ):
        newest = LAYOUTS[manifest.type[1]][-1]
        yield newest.block, f"name a Secret at {newest}"
    for path in switches:
        if flag(manifest.obj, *path, default=manifest.default(False)) is False:
            yield path, "set it to true"


@rule("missing-client-usage", enforced=True)
def missing_client_usage(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A certificate that an operator's pods present to each other allows client authentication."""
    judged = set()
    for certificate, user, needed in _operator_certificates(bundle):
        usages = texts(certificate.obj, "spec", "usages") or []
        missing = [usage for usage in needed if usage not in usages]
        # A certificate with no extended usage at all is good for any.
        if missing and set(usages) - _PLAIN_USAGES and "any" not in usages and certificate not in judged:
            judged.add(certificate)
            cause = f"{user} needs {' and '.join(needed)} on this certificate, or its peers refuse it"
            yield Fault(certificate, ("spec", "usages"), cause, f"add {' and '.join(missing)}")


def _operator_certificates(bundle: Bundle) -> Iterator[tuple[Manifest, str, tuple[str, ...]]]:
    for user in bundle.of(*_VALKEY):
        for layout in LAYOUTS[user.type[1]]:
            for slot, needed in _VALKEY_USAGES.items():
                # With a certificate of its own for outbound links, a server no longer presents its own as a client.
                needed = needed[:1] if slot == "server" and layout.secret_name(user.obj, "outbound") else needed
                for certificate in certificates_for(bundle, user.namespace, layout.secret_name(user.obj, slot)):
                    yield certificate, str(user), needed
    for user in bundle.of(MULTIGRES_CLUSTER):
        secret = text(user.obj, "spec", "backup", "pgbackrestTLS", "secretName")
        for certificate in certificates_for(bundle, user.namespace, secret):
            yield certificate, f"pgBackRest in {user}", (_SERVER, _CLIENT)
    for certificate in bundle.of(CERTIFICATE):
        secret = secret_of(certificate) or ""
        if secret.endswith("-apiserver-etcd-client"):
            yield certificate, "the API server, as etcd's client,", (_CLIENT,)
        elif secret.endswith(".multigres.internal"):
            yield certificate, "Multigres", (_CLIENT,)


@rule("temporal-frontend-without-internode", TEMPORAL_CLUSTER, enforced=True)
def temporal_frontend(cluster: Manifest, options: Options) -> Iterator[Fault]:
    """Temporal's frontend mTLS comes with internode mTLS."""
    mtls = get(cluster.obj, "spec", "mTLS")
    if flag(mtls, "internode", "enabled", default=cluster.default(False)) is not None:
        yield from _temporal_faults(cluster, temporal.frontend_faults(_known_mtls(mtls)))


@rule("temporal-durations", TEMPORAL_CLUSTER, enforced=True)
def temporal_durations(cluster: Manifest, options: Options) -> Iterator[Fault]:
    """Temporal's certificates are renewed in time, and before their CAs expire."""
    mtls = get(cluster.obj, "spec", "mTLS")
    known = _known_mtls(mtls)
    faults = [*temporal.duration_faults(known), *temporal.overlap_faults(known)]
    tiers = {tier: get(mtls, "certificatesDuration", tier) for tier in temporal.DEFAULT_DURATIONS}
    # A default stood in for each of these, so a fault that involves one proves nothing.
    assumed = [
        name
        for name, value in (tiers | {"renewBefore": get(mtls, "renewBefore")}).items()
        if value is UNKNOWN or (value is None and cluster.partial)
    ]
    certain = [fault for fault in faults if not any(name in f"{fault.field} {fault.cause}" for name in assumed)]
    yield from _temporal_faults(cluster, certain)


def _known_mtls(mtls: Any) -> dict[str, Any] | None:
    if not isinstance(mtls, dict):
        return None
    return {
        "provider": get(mtls, "provider"),
        **{feature: {"enabled": flag(mtls, feature, "enabled")} for feature in ("internode", "frontend")},
        **_known(mtls, "renewBefore", "refreshInterval"),
        "certificatesDuration": _known(get(mtls, "certificatesDuration"), *temporal.DEFAULT_DURATIONS),
    }


def _known(block: Any, *keys: str) -> dict[str, Any]:
    return {key: get(block, key) for key in keys if get(block, key) is not UNKNOWN}


def _temporal_faults(cluster: Manifest, faults: list[steps.Fault]) -> Iterator[Fault]:
    return (Fault(cluster, ("spec", "mTLS", *each.path), each.cause, each.fix) for each in faults)


@rule("valkey-old-field", *_VALKEY)
def valkey_old_field(manifest: Manifest, options: GenerationOptions) -> Iterator[Fault]:
    """Valkey's TLS is written where the CRD reads it."""
    # certshift writes whichever field the installed CRD has.
    if not manifest.managed:
        yield from _valkey(manifest, valkey.old_field_paths(manifest.obj, options.generation))


@rule("valkey-empty-secret", *_VALKEY, enforced=True)
def valkey_empty_secret(manifest: Manifest, options: Options) -> Iterator[Fault]:
    """Valkey's TLS names a Secret."""
    for fault in _valkey(manifest, valkey.empty_secret_names(manifest.obj)):
        if get(manifest.obj, *fault.path) is not None or not manifest.partial:
            yield fault


@rule("valkey-operator-owned-key", *_VALKEY, enforced=True)
def valkey_operator_owned_key(manifest: Manifest, options: Options) -> Iterator[Fault]:
    """Valkey's config leaves the TLS keys to the operator."""
    return _valkey(manifest, valkey.operator_owned_config(manifest.obj))


@rule("valkey-wrong-host")
def valkey_wrong_host(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A Valkey cluster's certificate covers the name that its operator dials."""
    for cluster in bundle.of(VALKEY_CLUSTER):
        if cluster.managed or not (cluster.name and cluster.namespace):
            continue
        usual = cluster.default(f"valkey-{cluster.name}.{cluster.namespace}.svc.cluster.local")
        dialled = text(cluster.obj, "spec", "networking", "tls", "serverName", default=usual)
        for layout in LAYOUTS[VALKEY_CLUSTER.name]:
            sources = sources_of(bundle, cluster.namespace, text(cluster.obj, *layout.slot("server")))
            known = [names_of(each) for each in sources]
            if dialled and known and all(names is not None and not covers(names, dialled) for names in known):
                cause = f"{sources[0]} does not cover {dialled}, which the operator verifies"
                fix = "add that name to its dnsNames; a wildcard stands for one label"
                yield Fault(cluster, layout.slot("server"), cause, fix)


def _valkey(manifest: Manifest, faults: list[steps.Fault]) -> Iterator[Fault]:
    return (Fault(manifest, fault.path, f"it {fault.cause}", fault.fix) for fault in faults)


@rule("multigres-shared-ca", enforced=True, enforced_options=SharingOptions(share_default_issuer=True))
def multigres_shared_ca(bundle: Bundle, options: SharingOptions) -> Iterator[Fault]:
    """Each Multigres cluster has its own CA."""
    users: dict[str, Manifest] = {}
    for cluster in bundle.of(MULTIGRES_CLUSTER):
        issuer = text(cluster.obj, "spec", "issuerName", default=cluster.default(DEFAULT_ISSUER))
        if not issuer or not flag(cluster.obj, "spec", "internalTLS", "enabled"):
            continue
        if options.share_default_issuer and issuer == DEFAULT_ISSUER:
            continue
        secrets = (text(each.obj, "spec", "ca", "secretName") for each in bundle.named(CLUSTER_ISSUER, "", issuer))
        for signer in (f"ClusterIssuer {issuer}", *(f"the CA in Secret {name}" for name in secrets if name)):
            if not (first := users.setdefault(signer, cluster)).same_object(cluster):
                cause = f"{signer} also signs for {first}, and a pooler lets in any client of its CA"
                yield Fault(cluster, ("spec", "issuerName"), cause, "give each cluster an issuer with a CA of its own")
                break


@rule("etcd-ca-unreadable", SECRET, CERTIFICATE, enforced=True)
def etcd_ca_unreadable(manifest: Manifest, options: Options) -> Iterator[Fault]:
    """etcdadm can read the etcd CA that it is given."""
    obj = manifest.obj
    if isinstance(obj.get("spec"), dict) and (is_ca := flag(obj, "spec", "isCA")) is not None:
        obj = obj | {"spec": obj["spec"] | {"isCA": is_ca}}
    for fault in unreadable_ca(obj):
        written = get(obj, *fault.path)
        if written is not UNKNOWN and (written is not None or not manifest.partial):
            yield Fault(manifest, fault.path, fault.cause, fault.fix)
