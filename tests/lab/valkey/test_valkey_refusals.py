"""Who gets an answer from a real valkey-server with the operator's TLS settings, and what the probe reports."""

from certshift.kube.objects import encode_data
from certshift.probes.reach import Endpoint, ProbeSettings
from certshift.probes.valkey import ValkeyProbe
from certshift_lab.manifests import SECRET, manifest
from certshift_lab.stand_ins.valkey_client import PORT, trusting
from certshift_lab.waiting import until
from tests.support.authorities import authority, issue
from tests.support.runs import CountingClient
from tests.support.valkey import SERVING, outcome, secret


def test_no_certificate_a_foreign_ca_a_wrong_name_and_an_expired_certificate_are_refused(open_site, lab, tmp_path):
    site, stack = open_site()
    own, foreign, name = authority("own"), authority("foreign"), site.server_name("cache")

    def store(secret_name, files):
        site.kube.apply(manifest(*SECRET, site.namespace, secret_name, data=encode_data(files)))
        return site.namespace, secret_name

    store("cache-tls", issue("cache", own, hosts=[name]))
    site.add_cluster("cache", "cache-tls")
    assert outcome(stack.up(secret("cache-tls"))) == SERVING
    pod = site.pods("cache")[0]
    endpoint = Endpoint(ProbeSettings(), site.namespace, PORT, pod.name)

    def verdict(files, roots=own["ca.crt"], server_name=name):
        """The probe's reason. A client that shares no code with it must agree."""
        result = ValkeyProbe(endpoint, server_name, files and store("client", files), roots=roots).run(
            CountingClient(lab.kubeconfig)
        )
        context = trusting(roots)
        if files:
            (tmp_path / "client.pem").write_bytes(files["tls.crt"] + files["tls.key"])
            context.load_cert_chain(tmp_path / "client.pem")
        cluster = "cache" if server_name == name else "other"
        assert site.answers(cluster, pod, context) == (result.outcome == "answered")
        return result.reason

    client = issue("client", own)
    assert verdict(client) == "Answered"
    assert verdict(issue("client", foreign)) == "ClientUntrusted"
    assert verdict(issue("client", own, days=-1)) == "ClientExpired"
    assert verdict(client, roots=foreign["ca.crt"]) == "ServerUntrusted"
    assert verdict(client, server_name=site.server_name("other")) == "WrongName"
    assert not site.answers("cache", pod, None)

    # The operator fixes `tls-auth-clients optional`, so only a server that is told otherwise demands a certificate.
    assert verdict(None) == "Answered"
    with site.connect("cache", pod) as admin:
        admin.call("CONFIG", "SET", "tls-auth-clients", "yes")
        assert verdict(None) == "NoClientCertificate"
        assert verdict(client) == "Answered"

        expired = issue("cache", own, hosts=[name], days=-1)
        store("cache-tls", expired)
        until(lambda: (pod.files / "tls.crt").read_bytes() == expired["tls.crt"], "the files to change")
        admin.call("CONFIG", "SET", "tls-cert-file", pod.files / "tls.crt")
    assert verdict(client) == "ServerExpired"
    assert outcome(stack.up(secret("cache-tls"))) == ("held", "SecretExpired", False)
