"""The reasons that code reads: they decide a timer, a second pass or the words of a preview."""

from enum import StrEnum


class Reason(StrEnum):
    """The values are in outputs and docs. A reason that only people read stays a string beside its message."""

    # Something stands where an object would go, and a removal in the same run may take it away.
    HOST_CLAIMED = "HostClaimed"
    NAME_TAKEN = "NameTaken"

    # Issuing.
    CERT_MANAGER_PENDING = "CertManagerPending"
    ISSUER_PENDING = "IssuerPending"
    ISSUER_NOT_READY = "IssuerNotReady"
    ISSUER_EXPIRED = "IssuerExpired"
    ISSUING_CERTIFICATE = "IssuingCertificate"
    CERTIFICATE_PENDING = "CertificatePending"
    CERTIFICATE_FAILED = "CertificateFailed"
    SECRET_UNSEEN = "SecretUnseen"
    NAMES_GATHERING = "NamesGathering"
    RATE_LIMITED = "RateLimited"
    REISSUING = "Reissuing"
    DURATION_INVALID = "DurationInvalid"
    DURATION_TOO_SHORT = "DurationTooShort"
    SECRET_KEY_MISMATCH = "SecretKeyMismatch"
    SECRET_WRONG_HOST = "SecretWrongHost"

    # Seeing that a proxy has switched, and remembering that it was for the worse.
    WITNESS_MADE = "WitnessMade"
    WITNESS_SHARED = "WitnessShared"
    PROXY_BEHIND = "ProxyBehind"
    SETBACK_NOTED = "SetbackNoted"
    DNS_ON_INGRESS = "DnsOnIngress"

    # What a probe found.
    PROBING = "Probing"
    UNREACHABLE = "Unreachable"
    NO_REPLY = "NoReply"
    NO_TLS = "NoTls"
    STILL_ACCEPTED = "StillAccepted"
    NO_CLIENT_CERTIFICATE = "NoClientCertificate"
    CLIENT_EXPIRED = "ClientExpired"
    CLIENT_WRONG_USAGE = "ClientWrongUsage"
    CLIENT_UNTRUSTED = "ClientUntrusted"
    CLIENT_REFUSED = "ClientRefused"

    # Writes to the Gateway.
    LISTENER_RESTORED = "ListenerRestored"
    NAMESPACE_ADMITTED = "NamespaceAdmitted"
    LISTENER_REMOVED = "ListenerRemoved"
    LISTENER_DRAINED = "ListenerDrained"
    RECORD_UPDATED = "RecordUpdated"
    NAMESPACE_WITHDRAWN = "NamespaceWithdrawn"

    # A move's steps and waits that the next step is timed from.
    MOVED = "Moved"
    SECRET_COPIED = "SecretCopied"
    SET_DELETED = "SetDeleted"
    ROUTES_SETTLED = "RoutesSettled"
    PENDING = "Pending"
    GATEWAY_PENDING = "GatewayPending"
    ROUTE_PENDING = "RoutePending"
    ROUTE_NOT_ACCEPTED = "RouteNotAccepted"

    # A move's turn.
    NEXT_WAVE = "NextWave"
    WAVE_STOPPED = "WaveStopped"
    ROUTE_BUSY = "RouteBusy"
    TURN_COMING = "TurnComing"
    SET_IN_LINE = "SetInLine"
    NAMESPACE_BUSY = "NamespaceBusy"
    DRAIN_BUSY = "DrainBusy"
    DRAINING = "Draining"
    CURTAIN_MADE = "CurtainMade"
    CURTAIN_DELETED = "CurtainDeleted"
    CURTAIN_UP = "CurtainUp"

    # A host's policies.
    POLICY_CARRIED = "PolicyCarried"
    POLICY_WRITTEN = "PolicyWritten"
    POLICY_PENDING = "PolicyPending"
    POLICY_DRIFTED = "PolicyDrifted"
    TRIAL_ROUTE_MADE = "TrialRouteMade"
    POLICY_CONFLICT = "PolicyConflict"
    GUARD_MISSING = "GuardMissing"

    # Harm that a move did.
    PROBE_WORSE = "ProbeWorse"
    OLD_LISTENER_BROKEN = "OldListenerBroken"
    UNRESOLVED_REFS = "UnresolvedRefs"
    NOT_PROGRAMMED = "NotProgrammed"
    POLICY_REFUSED = "PolicyRefused"
    NOT_ANSWERING = "NotAnswering"

    # A move from an Ingress.
    COMPARING_AGAIN = "ComparingAgain"
    CONVERSION_REFUSED = "ConversionRefused"
    GUARDS_WRITTEN = "GuardsWritten"
    ROUTES_CLOSED = "RoutesClosed"
    ROUTES_DELETED = "RoutesDeleted"
    WOULD_BE_OPEN = "WouldBeOpen"

    # Writing to an operator's object.
    CLUSTER_NOT_FOUND = "ClusterNotFound"
    DISRUPTION_NOT_ALLOWED = "DisruptionNotAllowed"
    OWNED_BY_CONTROLLER = "OwnedByController"
    SWITCHING = "Switching"
    UPDATE_CLUSTER = "UpdateCluster"
    WRITING_TLS_FIELDS = "WritingTlsFields"
    WRITE_NOT_KEPT = "WriteNotKept"

    # etcd.
    CONTROL_PLANE_PAUSED = "ControlPlanePaused"

    # Multigres.
    ALIASING_ISSUER = "AliasingIssuer"
    OPERATOR_CLIENT_PENDING = "OperatorClientPending"
    OPERATOR_TOO_OLD = "OperatorTooOld"

    # Temporal.
    ROTATION_BEGUN = "RotationBegun"
    ROOT_CHANGE_BEGUN = "RootChangeBegun"

    # Valkey.
    DATA_LOSS = "DataLoss"
    OPERATOR_FAILED = "OperatorFailed"
    OPERATOR_MISMATCH = "OperatorMismatch"
    OPERATOR_SILENT = "OperatorSilent"
    RECORDING_SECRET = "RecordingSecret"
    ROLLING_OUT = "RollingOut"
    TLS_OFF = "TlsOff"


HARM = frozenset({Reason.PROBE_WORSE, Reason.NOT_ANSWERING, Reason.POLICY_REFUSED})
HARM |= {Reason.OLD_LISTENER_BROKEN, Reason.UNRESOLVED_REFS, Reason.NOT_PROGRAMMED, Reason.PROXY_BEHIND}
"""Holds that say a change did harm, and not merely that it could not be made."""
ASIDE = frozenset({Reason.NEXT_WAVE, Reason.ROUTE_BUSY, Reason.NAMESPACE_BUSY, Reason.DRAIN_BUSY, Reason.DRAINING})
"""Waits that end only after other apps' Gateway write."""
UNGUARDED = frozenset({Reason.POLICY_DRIFTED, Reason.POLICY_CONFLICT, Reason.POLICY_REFUSED, Reason.GUARD_MISSING})
UNGUARDED |= {Reason.TRIAL_ROUTE_MADE}
"""Steps that say a policy is not in force as it was written."""
