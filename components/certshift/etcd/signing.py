"""Renewal by certshift itself: sign under the existing CA, prove, then write two data keys."""

from cryptography.x509.oid import NameOID

from certshift.certs.material import fingerprint
from certshift.etcd.authority import Authority
from certshift.etcd.client import Due, Stored
from certshift.etcd.find import Found
from certshift.etcd.kinds import CLUSTER_NAME_LABEL, SECRET_TYPE
from certshift.etcd.model import KUBEADM_COMMON_NAME
from certshift.etcd.proof import prove
from certshift.kube.kinds import SECRET
from certshift.kube.objects import describe, encode_data, name_of
from certshift.kube.writes import Create, Patch, Write, manifest
from certshift.planning import Act, Hold, Pending, Wait, World
from certshift.probes.etcd import ClientPair, NewClientPair

_ATTEMPTS = 3
_LONGEST_COMMON_NAME = 64


def signing_task(found: Found, authority: Authority, stored: Stored | None) -> NewClientPair:
    assert authority.signer
    intent, name, organizations = found.intent, f"{found.intent.cluster}-{KUBEADM_COMMON_NAME}", ["system:masters"]
    if not found.etcdadm:
        # An etcd with its own users knows this client by name.
        name = (stored and stored.common_name) or KUBEADM_COMMON_NAME
        attributes = stored.leaf.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME) if stored else []
        organizations = [str(each.value) for each in attributes]
    return NewClientPair(
        intent.spec.namespace,
        name_of(authority.secret),
        fingerprint(authority.signer),
        intent.spec.common_name or (name if len(name.encode()) <= _LONGEST_COMMON_NAME else KUBEADM_COMMON_NAME),
        tuple(organizations),
        intent.spec.duration,
    )


def signed_in_this_run(found: Found, authority: Authority, stored: Stored, world: World) -> bool:
    return authority.signer is not None and stored.pair in world.results(signing_task(found, authority, stored))


def renew(due: Due, found: Found, authority: Authority, stored: Stored | None, world: World) -> Pending:
    task = signing_task(found, authority, stored)
    results = world.results(task)
    pair = next((result for result in results if isinstance(result, ClientPair)), None)
    if pair is None and len(results) >= _ATTEMPTS:
        cause = f"Nothing could be signed with {describe(authority.secret)}: {results[-1]}"
        return Hold("SigningFailed", cause, "remove that cause, then run `pulumi up` again")
    if pair is None:
        return Wait("Signing", f"signing a new client certificate, because {due.cause}", [task])
    proof = prove(pair, "the new client certificate", found, authority, world)
    if not isinstance(proof, bool):
        return proof
    how = "etcd accepted it first" if proof else "it was not tried against etcd"
    return Act(due.reason, f"write a new client certificate ({how}), because {due.cause}", [_write(pair, found)])


def _write(pair: ClientPair, found: Found) -> Write:
    intent, data = found.intent, encode_data({"tls.crt": pair.certificate, "tls.key": pair.key})
    if found.client_secret:
        return Patch(SECRET, found.client_secret, {"data": data})
    labels = {"labels": {CLUSTER_NAME_LABEL: intent.cluster}}
    return Create(
        SECRET, manifest(SECRET, intent.spec.namespace, intent.client_secret, labels, type=SECRET_TYPE, data=data)
    )
