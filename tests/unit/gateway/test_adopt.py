"""`certshift adopt` on a fake cluster: what it drafts, and that the draft is a stack file that moves the apps."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.adopt.draft import Draft, draft_stack
from certshift.adopt.folder import write_includes
from certshift.adopt.render import include_files, stack_file
from certshift.errors import ClusterError, InputError
from certshift.files.documents import read_documents
from certshift.gateway.observe.topology import Parent
from certshift.gateway.spec.intents import GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET
from certshift.gateway.spec.model import GatewaySpec
from certshift.planning import Entry, World
from certshift.stack.file import read_stack
from certshift_lab import manifests
from tests.support.authorities import issue
from tests.support.fake_cluster import ROOT, issued, tls_secret
from tests.support.fake_stack import FakeStack
from tests.support.layouts import WILDCARD, Layout
from tests.support.scene import all_in, outcomes

ISSUED = {"certManager": {"issuer": "lab-ca"}}


def adopt(stack, label="", probe=None, name="shared"):
    world = World(stack.view(), stack.cluster.now, label)
    return draft_stack(Parent("Gateway", "gateway", name), world, probe or {}, Path(), stack.preview_of)


def parsed(text):
    (document,) = read_documents(text.encode(), "adopted")
    assert not document.mistakes
    return document.data


def deployed(stack, draft, name="test"):
    """A stack whose file is the draft's text."""
    config = {key.removeprefix("certshift:"): value for key, value in parsed(stack_file(draft, {}))["config"].items()}
    return FakeStack(stack.cluster, config, name)


def said(draft, app):
    return " ".join(draft.remarks[Entry("apps", app)])


def test_listeners_become_apps_and_the_draft_moves_them_with_their_certificates():
    layout = Layout()
    layout.app("shop")
    layout.app("blog", "team")
    stack = layout.stack()
    draft = adopt(stack)
    assert draft.sections["issuers"] == {"lab-ca": {"existing": {"kind": "ClusterIssuer", "name": "lab-ca"}}}
    assert draft.sections["apps"] == {
        "shop": {"gateway": "shared", "namespace": "shop", "hostname": "shop.lab.test", "certificate": ISSUED},
        "blog": {"gateway": "shared", "namespace": "team", "hostname": "blog.lab.test", "certificate": ISSUED},
    }
    assert (stack.writes, draft.held, draft.left_out) == ([], {}, [])
    all_in(deployed(stack, draft).up(), "onListenerSet")
    assert stack.cluster.issuances == []


def test_a_nebari_app_is_named_after_its_owner_and_will_be_held_for_it():
    layout = Layout()
    app = layout.app("hub", "data-science", routed=False)
    owner = {"apiVersion": "reconcilers.nebari.dev/v1", "kind": "NebariApp", "name": "jupyter-hub", "controller": True}
    for name, path in (("jupyter-hub-route", None), ("jupyter-hub-public-route", "/health")):
        route = layout.route(app.namespace, name, [app.hostname], [layout.ref(app.listener)], path=path)
        route["metadata"]["ownerReferences"] = [owner]
    layout.redirect(layout.home, "http-to-https-redirect", [])
    stack = layout.stack()
    draft = adopt(stack)
    assert list(draft.sections["apps"]) == ["jupyter-hub"]
    assert draft.sections["apps"]["jupyter-hub"]["namespace"] == "data-science"
    assert said(draft, "jupyter-hub").startswith("Will be held (OtherWriter): the controller of NebariApp jupyter-hub")
    assert outcomes(deployed(stack, draft).up()) == {"jupyter-hub": "OtherWriter"}


def test_a_pair_of_listeners_from_ingress2gateway_is_one_app():
    layout = Layout()
    layout.listeners[:] = [
        manifests.http_listener("web-lab-test-http") | {"hostname": "web.lab.test"},
        manifests.https_listener("web-lab-test-https", "web.lab.test", "web-tls"),
    ]
    layout.add(tls_secret(layout.home, "web-tls", issued(("web.lab.test",))))
    layout.route(layout.home, "web-web-lab-test", ["web.lab.test"], [layout.ref()])
    stack = layout.stack()
    draft = adopt(stack)
    assert (draft.sections["issuers"], draft.left_out) == ({}, [])
    assert draft.sections["apps"]["web"]["certificate"] == {"secretName": "web-tls"}
    all_in(deployed(stack, draft).up(), "onListenerSet")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"privateKey": {}}, {"privateKey": {"algorithm": "RSA"}}),
        ({"privateKey": {"size": 4096}}, {"privateKey": {"algorithm": "RSA", "size": 4096}}),
        ({"privateKey": {"algorithm": "ECDSA"}}, {}),
        ({"privateKey": {"algorithm": "ECDSA", "size": 384}}, {"privateKey": {"algorithm": "ECDSA", "size": 384}}),
        ({"privateKey": {"algorithm": "Ed25519", "size": 256}}, {"privateKey": {"algorithm": "Ed25519"}}),
        ({"duration": "2160h0m0s", "renewBefore": "36h"}, {"duration": "90d", "renewBefore": "36h"}),
        ({"duration": "240h", "renewBeforePercentage": 20}, {"duration": "10d"}),
    ],
)
def test_the_key_type_and_lifetime_are_the_old_certificates(spec, expected):
    layout = Layout()
    layout.app("shop")
    layout.find("Certificate", "shop-cert")["spec"] |= spec
    certificate = adopt(layout.stack()).sections["apps"]["shop"]["certificate"]
    assert certificate == {"certManager": {"issuer": "lab-ca"} | expected}


def test_a_secret_that_no_certificate_renews_is_used_where_it_is():
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()
    stack.cluster.delete(("Certificate", "gateway", "shop-cert"))
    draft = adopt(stack)
    assert draft.sections["apps"]["shop"]["certificate"] == {"secretName": "shop-tls", "namespace": "gateway"}
    assert "no Certificate renews it any more" in said(draft, "shop")


@pytest.mark.parametrize(
    ("annotation_made", "twin", "issued_anew", "held"),
    [
        (False, None, False, None),
        (False, {"acme": {"server": "https://other.test"}}, False, None),
        (False, {"acme": {"server": "https://acme.test", "solvers": [{"dns01": {}}]}}, True, None),
        (True, None, True, "IssuerNotFound"),
    ],
)
def test_an_issuer_of_the_gateways_namespace_is_used_only_if_the_app_has_its_equal(
    annotation_made, twin, issued_anew, held
):
    layout = Layout()
    layout.app("shop")
    certificate = layout.find("Certificate", "shop-cert")
    certificate["spec"]["issuerRef"] = {"name": "lab-ca"}
    certificate["metadata"]["ownerReferences"] = [{"kind": "Gateway", "name": "shared"}] * annotation_made
    for namespace, spec in (
        ("gateway", {"acme": {"server": "https://acme.test", "solvers": [{"dns01": {}}]}}),
        ("shop", twin),
    ):
        if spec:
            layout.add(manifests.manifest("cert-manager.io/v1", "Issuer", namespace, "lab-ca", spec=spec))
    draft = adopt(layout.stack())
    in_place = {"secretName": "shop-tls", "namespace": "gateway"}
    assert draft.sections["apps"]["shop"]["certificate"] == (ISSUED if issued_anew else in_place)
    assert draft.held.get(Entry("apps", "shop")) == held


@pytest.mark.parametrize("hostname", [WILDCARD, None])
def test_each_named_host_of_a_shared_listener_is_an_app(hostname):
    layout = Layout()
    layout.shared_listener(hostname)
    layout.app("wiki", on="https")
    own = layout.app("own", domain="shared.lab.test", routed=False)
    layout.route(own.namespace, "own", [own.hostname], [layout.ref()])
    layout.keep_http2()
    stack = layout.stack()
    draft = adopt(stack)
    assert list(draft.sections["apps"]) == ["own", "wiki"]
    assert "shared listener https" in said(draft, "wiki")
    assert "new certificate, as the old one is not for this host alone" in said(draft, "wiki")
    assert draft.left_out == ["Listener https is shared and stays."]
    all_in(deployed(stack, draft).up(), "onListenerSet")


def test_losing_http2_is_left_for_the_user_to_accept():
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.app("wiki", on="https")
    draft = adopt(layout.stack())
    assert "allowHttp1" not in draft.sections["apps"]["wiki"]
    assert "Will be held (Http2WouldBeLost)" in said(draft, "wiki")


def test_a_wildcard_listener_whose_routes_name_no_host_is_one_app():
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.route(layout.namespace("previews"), "all", [], [layout.ref("https")])
    stack = layout.stack()
    draft = adopt(stack)
    assert draft.sections["apps"]["wildcard"]["hostname"] == WILDCARD
    all_in(deployed(stack, draft).up(), "onListenerSet")


def test_the_namespace_is_that_of_the_main_route():
    layout = Layout()
    app = layout.app("shop", "z-team")
    for name in ("one", "two"):
        layout.route(layout.namespace("api"), name, [app.hostname], [layout.ref(app.listener)], path=f"/{name}")
    layout.redirect(layout.home, "redirect", [], app.listener)
    draft = adopt(layout.stack())
    assert draft.sections["apps"]["shop"]["namespace"] == "z-team"
    assert "routes in api, gateway" in said(draft, "shop")


def test_keys_are_distinct_and_ports_are_given_where_they_matter():
    layout = Layout()
    layout.app("secure")
    app = layout.app("www")
    layout.add(tls_secret(layout.home, "other", issued(("www.other.test",))))
    layout.listeners.append(manifests.https_listener("other", "www.other.test", "other", app.namespace))
    layout.listeners.append(manifests.https_listener("admin", app.hostname, "www-tls", app.namespace, port=8443))
    apps = adopt(layout.stack()).sections["apps"]
    assert {key: entry.get("port") for key, entry in apps.items()} == {
        "secure-lab-test": None,
        "www-lab-test-443": 443,
        "www-lab-test-8443": 8443,
        "www-other-test": None,
    }


def test_what_cannot_be_an_app_is_named_and_the_rest_goes_through():
    layout = Layout()
    for name in ("good", "weak"):
        layout.app(name)
    layout.app("idle", routed=False)
    layout.find("Certificate", "weak-cert")["spec"]["privateKey"] = {"algorithm": "RSA", "size": 1024}
    layout.listeners.append({"name": "db", "protocol": "TLS", "port": 5432, "tls": {"mode": "Passthrough"}})
    layout.allow_listeners("All")
    listener = manifests.https_listener("own", "theirs.lab.test", "theirs")
    layout.add(manifests.listener_set(layout.namespace("team"), "theirs", layout.ref(), listener))
    stack = layout.stack()
    draft = adopt(stack)
    assert [sentence[:60] for sentence in draft.left_out] == [
        "theirs.lab.test is already on ListenerSet team/theirs, which",
        "idle.lab.test (listener tls-idle) has no route to tell its n",
        "Listener db stays: only HTTPS listeners with a Secret are mo",
        "weak.lab.test cannot be in a stack file: the size of an RSA ",
    ]
    assert outcomes(deployed(stack, draft).up()) == {"good": "onListenerSet"}


def test_adopting_again_gives_the_same_stack_a_file_that_changes_nothing():
    layout = Layout()
    for name in ("issued", "provided", "plain"):
        layout.app(name)
    stack = layout.stack()
    stack.apps["provided"]["certificate"] = {"secretName": "provided-tls", "namespace": "gateway"}
    stack.apps["plain"]["tls"] = "disabled"
    stack.apps["new"] = stack.apps["issued"] | {"hostname": "new.lab.test", "service": {"name": "new", "port": 8080}}
    stack.apps["new"] |= {"port": 8443, "owner": {"apiVersion": "v1", "kind": "Namespace", "name": "issued"}}
    before = stack.up()
    draft = adopt(stack)
    assert "This is for the stack test" in draft.heading[1]
    again = deployed(stack, draft)
    again.deployed = stack.deployed
    assert (again.up(), again.writes) == (before, [])
    assert again.apps["new"]["service"] == {"name": "new", "port": 8080}

    other = adopt(stack, "other")
    assert other.sections["apps"] == {}
    assert "issued.lab.test belongs to the stack test, which made ListenerSet issued/issued.lab.test." in other.left_out


def test_a_wait_that_no_step_ends_and_a_warning_are_comments_too():
    layout = Layout()
    layout.app("broken")
    layout.app("charted")
    layout.find("HTTPRoute", "charted")["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
    written = {"manager": "night-job", "fieldsV1": {"f:spec": {"f:parentRefs": {}}}}
    layout.find("HTTPRoute", "charted")["metadata"]["managedFields"] = [written]
    stack = layout.stack()
    for kind, name in (("Certificate", "broken-cert"), ("Secret", "broken-tls")):
        stack.cluster.delete((kind, "gateway", name))
    stack.cluster.settle()
    draft = adopt(stack)
    assert "Will be held (SecretMissing): Secret gateway/broken-tls does not exist" in said(draft, "broken")
    assert "so it moves by commit" in said(draft, "charted")
    assert "Warning: The field manager 'night-job' wrote" in said(draft, "charted")
    stack.cluster.patch(("HTTPRoute", "charted", "charted"), {"spec": {"hostnames": ["charted.lab.test", "x.test"]}})
    assert "Will be held (RoutePending) if this wait does not end" in said(adopt(stack), "charted")


def test_private_roots_are_given_to_the_probe_unless_the_user_names_some(tmp_path, monkeypatch):
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()

    def probe(**given):
        return adopt(stack, probe=given).sections["gateways"]["shared"].get("probe")

    assert probe() == {"caBundle": ROOT["tls.crt"].decode()}
    (tmp_path / "roots.pem").write_bytes(ROOT["tls.crt"])
    assert probe(caFile=str(tmp_path / "roots.pem")) == {"caFile": str(tmp_path / "roots.pem")}
    with pytest.raises(InputError, match=r"probe\.caFile .*absent\.pem cannot be read"):
        probe(caFile=str(tmp_path / "absent.pem"))
    monkeypatch.setattr("certshift.adopt.draft.system_roots", lambda: ROOT["tls.crt"])
    assert probe() is None

    private = issue("private root", ca=True)
    layout.add(tls_secret(layout.home, "inner", issue("inner", private, hosts=["inner.lab.test"])))
    layout.listeners.append(manifests.https_listener("inner", "inner.lab.test", "inner", "shop"))
    stack = layout.stack()
    assert probe() == {"caBundle": (private["tls.crt"] + ROOT["tls.crt"]).decode()}


@pytest.mark.parametrize(
    ("probe", "words"),
    [({"caBundle": "none"}, "probe.caBundle holds no PEM"), ({"caBundle": "a", "caFile": "b"}, "only one of")],
)
def test_a_bad_bundle_is_refused(probe, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        GatewayIntent.of("public", GatewaySpec(namespace="gateway", name="shared", probe=probe), tmp_path)


def test_a_missing_gateway_or_crd_is_named():
    stack = Layout().stack()
    with pytest.raises(InputError, match=r"Gateway gateway/typo does not exist\. The cluster has gateway/shared\."):
        adopt(stack, name="typo")
    stack.kinds = [kind for kind in stack.kinds if kind != LISTENER_SET]
    assert "lacks the CRD listenersets" in adopt(stack).heading[1]
    stack.kinds.remove(GATEWAY)
    with pytest.raises(ClusterError, match="lacks the CRD gateways"):
        adopt(stack)


BREAKS = ["\n", "\r", "\x85", "\u2028", "\u2029", "\ufeff", "\x00", "\x1b[2J", "---", ": ", " #", "&a", "*a", "${x}"]
LOOKALIKES = ["no", "y", "null", "~", "1e3", "007", "0x1f", "1_000", "1.10", "2026-01-01", "1:30", "true", "<<", ""]
TEXT = st.lists(st.sampled_from(BREAKS + LOOKALIKES) | st.text(max_size=4), max_size=5).map("".join)


@given(value=TEXT | st.sampled_from(LOOKALIKES), key=st.sampled_from(LOOKALIKES[:-1]), remark=TEXT)
def test_text_from_the_cluster_stays_text(value, key, remark):
    remark = f"{remark}\ncertshift:allowDelete: [all]\n{remark}" * 3
    draft = Draft(heading=[remark], left_out=[remark])
    draft.sections["apps"][key] = entry = {"namespace": "shop", "hostname": value}
    draft.remarks[Entry("apps", key)].append(remark)
    text = stack_file(draft, {"kubernetes:context": value})
    assert parsed(text) == {"config": {"kubernetes:context": value, "certshift:apps": {key: entry}}}
    assert parsed(include_files(draft)["shop.yaml"]) == {"apps": {key: entry}}
    assert text.replace("\n", "").isprintable()
    assert f'"{key}":' in text or f"'{key}':" in text


def test_includes_read_as_the_same_stack_and_overwrite_nothing(tmp_path):
    layout = Layout()
    for name, namespace in (("shop", "red"), ("blog", "red"), ("wiki", "blue")):
        layout.app(name, namespace)
    draft, folder = adopt(layout.stack()), tmp_path / "apps [prod]"
    includes = write_includes(include_files(draft), folder, tmp_path)
    assert sorted(path.name for path in folder.iterdir()) == ["blue.yaml", "red.yaml"]
    (tmp_path / "whole.yaml").write_text(stack_file(draft, {}))
    (tmp_path / "split.yaml").write_text(stack_file(draft, {}, includes))
    whole, split = (read_stack(tmp_path / f"{name}.yaml", tmp_path) for name in ("whole", "split"))
    assert (split.intents, len(split.merged.files)) == (whole.intents, 2)

    assert write_includes(include_files(draft), folder, tmp_path) == includes
    (folder / "red.yaml").write_text("mine")
    (folder / "blue.yaml").unlink()
    with pytest.raises(InputError, match=r"already has its own red\.yaml"):
        write_includes(include_files(draft), folder, tmp_path)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("red.yaml", "mine")]


def test_wrong_usage_prints_no_file():
    command = [sys.executable, "-c", "from certshift.cli import main; main()", "adopt", "--gateway", "shared"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "certshift: --gateway takes NAMESPACE/NAME, not 'shared'\n"
