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
    REISSUING = "Reissuing"
    DURATION_INVALID = "DurationInvalid"
    DURATION_TOO_SHORT = "DurationTooShort"
    SECRET_KEY_MISMATCH = "SecretKeyMismatch"
    SECRET_WRONG_HOST = "SecretWrongHost"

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

    # Writing to an operator's object.
    CLUSTER_NOT_FOUND = "ClusterNotFound"
    DISRUPTION_NOT_ALLOWED = "DisruptionNotAllowed"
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
