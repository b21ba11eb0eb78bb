"""The `valkey` section through the real `pulumi`."""

import base64
import json

from certshift_lab.demos import valkey as demo
from tests.support.valkey import SERVING, outcome


def test_the_demo_keeps_what_its_controls_lose(lab, tmp_path):
    assert demo.run(lab, tmp_path) == []


def test_a_plaintext_cluster_is_held_until_the_loss_is_accepted_and_no_key_reaches_the_state(open_site, project):
    site, stack = open_site()
    site.add_cluster("cache", None)
    before = site.cluster("cache")
    stack.issuers = {"lab": {"privateCA": {"name": site.namespace}}}
    project.configure(stack.config())
    assert "allowDataLoss" in project.up().output
    assert outcome(project.outputs()["valkey"]["cache"]) == ("held", "DataLoss", False)
    assert site.cluster("cache") == before

    project.configure(stack.config(allowDataLoss=True))
    written = project.up().output + json.dumps(project.state())
    assert outcome(project.outputs()["valkey"]["cache"]) == SERVING
    key = site.kube.secret(site.namespace, "valkey-cache-server")["tls.key"]
    assert key.splitlines()[1].decode() not in written
    assert base64.b64encode(key).decode()[40:120] not in written
    project.preview("--expect-no-changes")
