"""The errors that certshift raises on purpose."""


class CertshiftError(Exception):
    """A fault that the user can mend. The message stands alone: it names the place, the cause and the fix."""


class InputError(CertshiftError):
    """One or more mistakes in a file or an argument."""

    def __init__(self, *problems: str) -> None:
        self.problems = problems
        super().__init__("\n".join(problems))


class ClusterError(CertshiftError):
    """The cluster cannot be reached, or lacks something that the stack needs."""


class UnreadableError(ClusterError):
    """One object or kind cannot be read, while the rest of the cluster can."""
