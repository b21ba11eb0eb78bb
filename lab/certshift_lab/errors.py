"""The errors that the lab raises on purpose."""

from certshift.errors import CertshiftError


class LabError(CertshiftError):
    """The lab cannot do what it was asked."""
