"""The ClusterIssuer that the operator will use: that it is Ready, what signs for it, and when that is another root.

A CRD without `issuerName` means an operator that always asks `supabase-issuer`. That name is then made an alias: a
second ClusterIssuer with the spec of the entry's own.
"""

from datetime import timedelta

from cryptography import x509

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.certs.material import chain_fault, covers, signed_by
from certshift.kube.objects import Obj, annotations_of, describe, dig, merge_patch, name_of, namespace_of
from certshift.kube.writes import Create, Patch, manifest
from certshift.multigres import kinds
from certshift.multigres.checks import client_certificate_missing
from certshift.multigres.kinds import DEFAULT_ISSUER, PUBLIC_SECRET
from certshift.multigres.model import LEAF_LIFE, MultigresIntent
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.consumers import certificates_of
from certshift.pki.issuers import issuer_not_ready, signers_of
from certshift.pki.sources import IssuerRef
from certshift.planning import Act, Hold, Pending, Reason, Wait, World
from certshift.planning.records import is_ours, owned_labels
from certshift.planning.steps import together
from certshift.planning.workloads import started_at

ALIAS_OF = "certshift.io/alias-of"
_SHARE_FIX = f"give the entry an issuer that is `existing: {{name: {DEFAULT_ISSUER}}}`, or upgrade the operator"


def find_alias(world: World) -> Obj | None:
    found = world.cluster.get(CLUSTER_ISSUER, None, DEFAULT_ISSUER)
    return found if found and is_ours(found, world.stack) and ALIAS_OF in annotations_of(found) else None


def signing_chain(view: View) -> tuple[x509.Certificate, ...]:
    return signers_of(view.intent.issuer, view.namespace, view.world) if view.intent.issuer else ()


def issuer_step(view: View) -> Pending | None:
    """Everything about the issuer that must be so before the spec is written."""
    ref = view.intent.issuer
    assert ref is not None
    alias = view.intent.needs_alias(view.world)
    return (
        (_alias_clash(view) if alias else None)
        or issuer_not_ready(ref, view.namespace, view.world)
        or _short_lived_before_use(view)
        or _root_change_hold(view)
        or (_keep_alias(view) if alias else None)
    )


def window_hold(why: str, view: View) -> Hold | None:
    return view.disruption.hold(
        "RootChangeNeedsWindow",
        f"{why}. The pods of {view} trust one root each, so queries fail from the first restart until the last",
        f"plan a window, and set {view.disruption.setting} on {view.intent.entry} for it; or go back to the old issuer",
    )


def leaves_root(view: View, root: x509.Certificate) -> bool:
    """Whether some Secret in use is under another root. A root's renewal keeps its key, and so does not count."""
    used = [name for name in view.secrets.values() if has_internal_tls(view.live) or name == PUBLIC_SECRET]
    anchors = [found.ca for name in used if (found := view.material(name)) and found.ca]
    return any(all(each.public_key() != root.public_key() for each in trusted) for trusted in anchors)


def alias_strangers(view: View) -> Hold | None:
    """The hold for changing the root of an alias that also signs for clusters outside the stack."""
    if not view.intent.needs_alias(view.world) or find_alias(view.world) is None:
        return None
    ours = {
        (intent.spec.namespace, name)
        for intent in view.world.wanted(MultigresIntent)
        for name in View(intent, view.world).secrets
    }
    for certificate in certificates_of(DEFAULT_ISSUER, view.world):
        if (namespace_of(certificate), name_of(certificate)) not in ours:
            cause = f"ClusterIssuer {DEFAULT_ISSUER} would change its root, and also signs {describe(certificate)}"
            return Hold("UnknownConsumers", cause, "add that Certificate's cluster to the stack")
    return None


def short_life(view: View) -> str:
    """Why a certificate issued now would outlive its CA, or nothing."""
    first = min(signing_chain(view), key=lambda each: each.not_valid_after_utc, default=None)
    if first is None or first.not_valid_after_utc >= view.world.now + LEAF_LIFE:
        return ""
    return (
        f"The CA of {view.intent.issuer} expires on {first.not_valid_after_utc:%F}, before the operator's "
        f"{LEAF_LIFE.days}-day certificates would"
    )


def _source(view: View) -> Obj | None:
    return view.world.cluster.get(CLUSTER_ISSUER, None, view.intent.issuer.name) if view.intent.issuer else None


def _short_lived_before_use(view: View) -> Hold | None:
    in_use = has_internal_tls(view.live) and view.present_issuer == view.wanted_issuer
    cause = "" if in_use else short_life(view)
    return Hold("IssuerTooShortLived", cause, "use a CA with more life left, such as a privateCA") if cause else None


def _root_change_hold(view: View) -> Hold | None:
    if view.live is None:
        return None
    if chain := signing_chain(view):
        changes = leaves_root(view, chain[-1])
        why = f"{view.intent.issuer} signs under another root than the certificates in use"
    else:
        alias = find_alias(view.world) if view.intent.needs_alias(view.world) else None
        repointed = alias is not None and alias["spec"] != dig(_source(view), "spec")
        changes = has_internal_tls(view.live) and (repointed or view.present_issuer != view.wanted_issuer)
        why = f"{view.intent.issuer} is not the issuer in use, and its root cannot be read"
    return (window_hold(why, view) or alias_strangers(view)) if changes else None


def _alias_clash(view: View) -> Hold | None:
    world, ref = view.world, view.intent.issuer
    assert ref is not None
    lacks = f"The installed CRD has no spec.issuerName, so the operator always uses ClusterIssuer {DEFAULT_ISSUER}"
    found, alias = world.cluster.get(CLUSTER_ISSUER, None, DEFAULT_ISSUER), find_alias(world)
    if found and not alias:
        same = found["spec"] == dig(_source(view), "spec")
        return None if same else Hold("IssuerNameUnsupported", f"{lacks}, which exists and is not {ref}", _SHARE_FIX)
    asked = [(each.entry, each.issuer.name) for each in world.wanted(MultigresIntent) if each.issuer]
    # The one in use keeps it. An entry that names the default issuer itself is served by any choice.
    serving = annotations_of(alias)[ALIAS_OF] if alias else None
    first, name = min(asked, key=lambda each: (each[1] == DEFAULT_ISSUER, each[1] != serving, each[0]))
    if name != ref.name:
        cause = f"{lacks}, which stands for ClusterIssuer {name} of {first}"
        return Hold("IssuerNameUnsupported", cause, _SHARE_FIX)
    return None


def _keep_alias(view: View) -> Pending | None:
    world, source = view.world, _source(view)
    assert source is not None
    found = world.cluster.get(CLUSTER_ISSUER, None, DEFAULT_ISSUER)
    marks = {"annotations": {ALIAS_OF: name_of(source)}, "labels": owned_labels(world.stack)}
    message = f"Making ClusterIssuer {DEFAULT_ISSUER} sign as {describe(source)} does"
    if found is None:
        made = manifest(CLUSTER_ISSUER, None, DEFAULT_ISSUER, marks, spec=source["spec"])
        return Act(Reason.ALIASING_ISSUER, message, [Create(CLUSTER_ISSUER, made)])
    if find_alias(world) and (found["spec"], annotations_of(found)[ALIAS_OF]) != (source["spec"], name_of(source)):
        changes = {"metadata": marks, "spec": merge_patch(found["spec"], source["spec"])}
        return Act(Reason.ALIASING_ISSUER, message, [Patch(CLUSTER_ISSUER, found, changes)])
    step = issuer_not_ready(IssuerRef(name=DEFAULT_ISSUER), view.namespace, world)
    # It has the spec of an issuer that is Ready, so any other status is only behind.
    return Wait(Reason.ISSUER_PENDING, f"{describe(found)} is not Ready yet") if step else None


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
