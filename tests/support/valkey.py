"""What the Valkey lab tests share."""

from certshift.certs.material import fingerprint, read_certificates
from certshift_lab.manifests import CERTIFICATE
from certshift_lab.waiting import until
from tests.support import runs

LAB_CA = {"lab": {"existing": {"name": "lab-ca"}}}
FROM_LAB_CA = {"server": {"certManager": {"issuer": "lab"}}}
SERVING = ("ready", "Serving", True)


class Stack:
    """One stack with the entry `cache`, run in this process."""

    def __init__(self, lab, site):
        self.lab, self.site = lab, site
        self.issuers = LAB_CA
        self.said = []

    def config(self, certificates=FROM_LAB_CA, **entry):
        cache = {"namespace": self.site.namespace, "certificates": certificates, **entry}
        return {"issuers": self.issuers, "valkey": {"cache": cache}}

    def run(self, config, **options):
        return runs.up(self.lab.kubeconfig, config, stack=self.site.namespace, say=self._say, **options)

    def up(self, certificates=FROM_LAB_CA, **entry):
        return self.run(self.config(certificates, **entry))["valkey"]["cache"]

    def preview(self, certificates=FROM_LAB_CA, **entry):
        return runs.preview(self.lab.kubeconfig, self.config(certificates, **entry), stack=self.site.namespace)

    def _say(self, line):
        self.said.append(line)
        print(line)


def secret(name):
    return {"server": {"secretName": name}}


def outcome(report):
    return report["state"], report["reason"], report["probed"]


def leaf_of(site, name):
    return fingerprint(read_certificates(site.kube.secret(site.namespace, name)["tls.crt"])[0])


def renew(site, name):
    before = leaf_of(site, name)
    issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}
    patch = [{"op": "add", "path": "/status/conditions/-", "value": issuing}]
    site.kube.patch(*CERTIFICATE, site.namespace, name, patch, "status")
    until(lambda: leaf_of(site, name) != before, "the renewal")
