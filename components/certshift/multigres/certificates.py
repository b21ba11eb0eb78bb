"""The operator's Certificates: made, issued, and under the issuer's present signer."""

from datetime import timedelta

from certshift.certs.material import chain_fault, covers, signed_by
from certshift.kube.objects import Obj, dig
from certshift.multigres import kinds
from certshift.multigres.checks import client_certificate_missing
from certshift.multigres.issuer import signing_chain
from certshift.multigres.view import View
from certshift.pki.certificates import issued_leaf, reissue
from certshift.planning import Hold, Pending, Reason, Wait
from certshift.planning.steps import together
from certshift.planning.workloads import started_at


def certificates_step(view: View) -> Pending | None:
    found = {name: view.certificate(name) for name in view.secrets}
    for name, certificate in found.items():
        if certificate is None and name == view.identity(kinds.OPERATOR):
            continue
        if dig(certificate, "spec", "issuerRef", "name") != view.wanted_issuer:
            what = f"Certificate {view.namespace}/{name} for ClusterIssuer {view.wanted_issuer}"
            return Wait("OperatorPending", f"the operator has not written {what} yet")
    steps = (_follow(certificate, view) for certificate in found.values() if certificate)
    return client_certificate_missing(view) or together(steps) or _unusable(view)


def _follow(certificate: Obj, view: View) -> Pending | None:
    leaf, chain = issued_leaf(certificate, view.intent.entry, view.world), signing_chain(view)
    if isinstance(leaf, Wait | Hold):
        return leaf
    if not chain or signed_by(leaf, chain[0]):
        return None
    # Start times are whole seconds, and they tell which pods hold the old certificate.
    if any((since := started_at(pod)) and abs(view.world.now - since) < timedelta(seconds=1) for pod in view.pods):
        return Wait(Reason.CERTIFICATE_PENDING, "a pod has only just started")
    return reissue(certificate, f"{view.intent.issuer} has another signer now", view.world)


def _unusable(view: View) -> Hold | None:
    """cert-manager calls a Secret Ready without checking its chain, and some issuers give no `ca.crt`."""
    for component in (*kinds.SERVERS, kinds.OPERATOR):
        name = view.identity(component)
        found = view.material(name)
        fault = chain_fault(found.leaf, found.chain, found.ca, view.world.now) if found else "it cannot be read"
        if found and component != kinds.OPERATOR and not covers(found.names, name):
            fault = "its certificate lacks that name"
        if fault:
            cause = f"Pods cannot use the Secret {view.namespace}/{name}: {fault}"
            return Hold("SecretInvalid", cause, "use an issuer whose CA is valid and that fills in ca.crt")
    return None
