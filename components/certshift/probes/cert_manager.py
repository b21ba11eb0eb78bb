"""Whether cert-manager accepts writes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from certshift.certs.kinds import ISSUER
from certshift.errors import ClusterError
from certshift.kube.writes import manifest

if TYPE_CHECKING:
    from certshift.kube.client import Client


@dataclass(frozen=True)
class CertManagerAnswers:
    """A dry run, which passes through cert-manager's webhook and stores nothing. The result is why it failed."""

    namespace: str

    def run(self, client: "Client") -> str:
        from certshift.kube.client import RefusedError

        issuer = manifest(ISSUER, self.namespace, "certshift-check", spec={"selfSigned": {}})
        try:
            client.request("POST", ISSUER.path(self.namespace), query={"dryRun": "All"}, body=issuer)
        except RefusedError:
            # A no is an answer too. If it applies to the real write, that write reports it.
            pass
        except ClusterError as error:
            return str(error)
        return ""
