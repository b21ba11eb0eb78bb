"""`certshift patch` on real files, with the real kustomize, around the fake cluster."""

import os

import pytest
import yaml
from markdown_it import MarkdownIt

from certshift.files.kustomize import Kustomizations, build
from certshift.patch.describe import description
from certshift.patch.run import Result, patch_repository
from certshift.planning import Decision, Entry, Hold
from certshift_lab import programs
from tests.support.envoy_model import key_of
from tests.support.fake_git import FakeGit
from tests.support.layouts import Layout
from tests.support.policies import on_listener
from tests.support.scene import all_in
from tests.support.traffic import Traffic

GATEWAY = """\
# The shared Gateway.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shared
spec:
  gatewayClassName: envoy-gateway
  listeners:
  - {name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}

  # The shop, since 2019.
  - name: tls-shop
    protocol: HTTPS
    port: 443
    hostname: "shop.${DOMAIN}"
    allowedRoutes: {namespaces: {from: All}}
    tls:
      certificateRefs:
        - name: shop-tls  # renewed by cert-manager

  # Ask Operations first.
  - name: tls-blog
    protocol: HTTPS
    port: 443
    hostname: "blog.${DOMAIN}"
    allowedRoutes: {namespaces: {from: All}}
    tls:
      certificateRefs:
        - name: blog-tls
"""
ROUTE = """\
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web   # the prefix is the overlay's
spec:
  parentRefs:
    - name: shared
      namespace: gateway
      sectionName: tls-shop
  # Marketing owns this name.
  hostnames:
    - 'shop.${DOMAIN}'  # and no other
  rules:
    - backendRefs: [{name: shop, port: 80}]
"""
FILES = {
    "gateway/gateway.yaml": GATEWAY,
    "gateway/kustomization.yaml": "namespace: gateway\nresources: [gateway.yaml]\n",
    "shop/route.yaml": ROUTE,
    "prod/kustomization.yaml": "namespace: shop\nnamePrefix: prod-\nresources: [../shop]\n",
    "shop/kustomization.yaml": "resources: [route.yaml]\n",
    "notes.yaml": "{{ not YAML",
}


@pytest.fixture(autouse=True)
def kubectl(monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.path('kubectl').parent}{os.pathsep}{os.environ['PATH']}")


class Repo:
    """The files are the truth: a sync builds them, fills in the variable, and applies the result."""

    def __init__(self, root, files=FILES, tool="flux", admitted=False):
        self.root = root
        self.write(files)
        if admitted:
            self.write({"gateway/gateway.yaml": GATEWAY + "  allowedListeners: {namespaces: {from: All}}\n"})
        layout = Layout()
        for name in ("shop", "blog"):
            layout.app(name, routed=False)
        del layout.config["apps"]["blog"]
        layout.objects = [each for each in layout.objects if each["kind"] != "Gateway"] + self.built()
        self.stack = layout.stack()
        self.git = FakeGit(self.stack.cluster, tool)
        Traffic(layout, self.stack.cluster)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def files(self):
        return {str(path.relative_to(self.root)): path.read_text() for path in self.root.rglob("*.yaml")}

    def built(self):
        reader = Kustomizations()
        found = [
            each.obj
            for top in ("gateway", "prod")
            for each in build(reader.read(self.root / top / "kustomization.yaml"))
        ]
        return yaml.safe_load(yaml.safe_dump(found).replace("${DOMAIN}", "lab.test"))

    def patch(self, root=None):
        decisions = list(self.stack.preview().values())
        return description(decisions, patch_repository(root or self.root, decisions), root or self.root)

    def sync(self):
        files = {
            key_of(obj): {"metadata": {"annotations": obj["metadata"].get("annotations", {})}, "spec": obj["spec"]}
            for obj in self.built()
        }
        self.git.history.append(files)
        self.git.sync()

    def step(self):
        self.stack.up()
        said = self.patch()
        self.sync()
        return said


def test_three_patches_move_an_app_and_change_only_the_lines_that_they_must(tmp_path):
    repo = Repo(tmp_path)
    for name in ("shop/route.yaml", "gateway/gateway.yaml", "shop/route.yaml"):
        repo.stack.up()
        before = repo.files()
        said = repo.patch()
        after = repo.files()
        assert [each for each in after if after[each] != before[each]] == [name]
        assert f"- `{name}`: " in said and "`apps.shop`" in said and "## Reverting" in said
        assert "not yet on the cluster" in repo.patch()
        assert repo.files() == after
        repo.sync()
    all_in(repo.stack.up(), "onListenerSet")
    assert repo.patch() == "# No change is due"
    old = "    - name: shared\n      namespace: gateway\n      sectionName: tls-shop\n"
    new = (
        "    - group: gateway.networking.k8s.io\n      kind: ListenerSet\n      namespace: shop\n"
        "      name: shop.lab.test\n      sectionName: certshift\n"
    )
    assert after["shop/route.yaml"] == ROUTE.replace(old, new)
    kept = GATEWAY[: GATEWAY.index("  # The shop")] + GATEWAY[GATEWAY.index("  # Ask") :]
    assert after["gateway/gateway.yaml"].startswith(kept + "  allowedListeners:\n")

    repo.stack.attach("gateway")
    for _ in range(3):
        repo.step()
    all_in(repo.stack.up(), "onGateway")
    assert repo.files()["shop/route.yaml"] == ROUTE


def test_hostnames_that_are_set_aside_return_with_their_variable_and_comments(tmp_path):
    repo = Repo(tmp_path, admitted=True)
    repo.step()
    assert "  # certshift:   - 'shop.${DOMAIN}'  # and no other\n" in repo.files()["shop/route.yaml"]
    repo.step()
    repo.step()
    text = repo.files()["shop/route.yaml"]
    assert text.startswith(ROUTE.partition("  parentRefs")[0]) and text.endswith(ROUTE[ROUTE.index("  # Marketing") :])


def test_an_item_of_a_list_is_edited_through_its_overlay(tmp_path):
    items = [yaml.safe_load(ROUTE.replace("web", "web-blog").replace("shop", "blog")), yaml.safe_load(ROUTE)]
    repo = Repo(
        tmp_path, FILES | {"shop/route.yaml": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})}
    )
    assert "- `shop/route.yaml`" in repo.step()
    assert repo.stack.up()["shop"]["reason"] == "GatewayCommit"


def test_no_switch_is_offered_while_a_revert_of_the_routes_is_on_its_way(tmp_path):
    repo = Repo(tmp_path)
    repo.step()
    repo.stack.up()
    repo.write({"shop/route.yaml": ROUTE})
    assert "A revert is on its way" in repo.patch()
    assert repo.files() == FILES


def test_no_switch_is_offered_from_when_a_policy_is_in_the_files_until_it_has_its_copy(tmp_path):
    repo, policy = Repo(tmp_path), on_listener("tls-shop", "Allow")
    repo.step()
    repo.stack.up()
    repo.write({"gateway/off.yaml": yaml.safe_dump(on_listener("tls-shop", "Deny", "off"))})
    repo.write({"guards/blog.yaml": yaml.safe_dump(on_listener("tls-blog", "Deny", "blog"))})
    repo.write({"guards/shop.yaml": yaml.safe_dump(policy)})
    before = repo.files()
    assert repo.patch().endswith(
        "this cluster's folder.\n\n- `guards/shop.yaml`\n\n## Not in this change\n\n- `apps.shop` waits."
    )
    repo.stack.cluster.on_write = repo.stack.cluster.on_configure = lambda: None
    repo.stack.cluster.store(policy)
    assert "## Do not merge" in repo.patch()
    repo.stack.up()
    assert repo.files() == before
    repo.write({"guards/shop.yaml": yaml.safe_dump(on_listener("tls-shop", "Deny"))})
    assert "## Policies that are not yet" in repo.patch()
    repo.write(before)
    assert "- `gateway/gateway.yaml`" in repo.patch()


def ready(said):
    return yaml.safe_load(said.partition("```yaml\n")[2].partition("```")[0])


@pytest.mark.parametrize(
    ("more", "why"),
    [
        (
            {"test/kustomization.yaml": "namespace: test\nresources: [../shop]\n"},
            "is a base that is built more than once",
        ),
        ({"shop/route.yaml": ROUTE.replace("parentRefs:", "parentRefs: &p") + "status: {x: *p}\n"}, "an anchor"),
        (
            {
                "prod/kustomization.yaml": FILES["prod/kustomization.yaml"]
                + "patches: [{target: {kind: HTTPRoute}, patch: '- {op: add, path: /spec/parentRefs, value: "
                "[{name: shared, namespace: gateway, sectionName: tls-shop}]}'}]\n"
            },
            "would then build something else",
        ),
    ],
)
def test_a_file_that_cannot_safely_be_edited_is_left_and_the_printed_patch_works(tmp_path, more, why):
    repo = Repo(tmp_path, FILES | more)
    said = repo.patch()
    assert why in said
    assert repo.files() == FILES | more
    overlay = yaml.safe_load(repo.files()["prod/kustomization.yaml"])
    overlay["patches"] = overlay.get("patches", []) + ready(said)["patches"]
    repo.write({"prod/kustomization.yaml": yaml.safe_dump(overlay)})
    repo.sync()
    assert repo.stack.up()["shop"]["reason"] == "GatewayCommit"


def test_nothing_is_written_outside_the_folder_or_through_a_link(tmp_path):
    repo = Repo(tmp_path)
    assert "outside" in repo.patch(tmp_path / "prod")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/route.yaml").symlink_to(tmp_path / "plain.txt")
    (tmp_path / "plain.txt").write_text(plain := ROUTE.replace("name: web", "name: prod-web"))
    assert "outside" in repo.patch(tmp_path / "links")
    assert (repo.files()["shop/route.yaml"], (tmp_path / "plain.txt").read_text()) == (ROUTE, plain)


def test_a_namesake_on_another_cluster_is_never_edited(tmp_path):
    repo = Repo(tmp_path / "fleet")
    other = ROUTE.replace("name: web", "name: prod-web").replace("${DOMAIN}", "staging.test")
    repo.write({"staging/route.yaml": other})
    assert "no manifest under" in repo.patch(repo.root / "staging")
    assert "- `shop/route.yaml`" in repo.patch()
    assert repo.files()["staging/route.yaml"] == other


@pytest.mark.parametrize("beside", ["", GATEWAY.replace("name: shared", "name: other")], ids=["alone", "by a Gateway"])
def test_a_document_whose_kind_is_not_text_is_passed_over(tmp_path, beside):
    repo = Repo(tmp_path)
    repo.write({"values.yaml": f"{beside}---\nkind: {{deployment: true}}\nmetadata: {{}}\n"})
    assert "- `shop/route.yaml`" in repo.patch()


def test_a_chart_gets_patches_that_take_it_through_every_step(tmp_path):
    rendered = FILES | {"shop/route.yaml": ROUTE.replace("name: web", "name: prod-web")}
    rendered["prod/kustomization.yaml"] = "namespace: shop\nresources: [../shop]\n"
    repo = Repo(tmp_path / "rendered", rendered, "helm", admitted=True)
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("name: shop\n")
    (chart / "templates/route.yaml").write_text(template := ROUTE.replace("name: web", "name: prod-web"))
    for top in ("prod", "gateway", "prod"):
        repo.stack.up()
        said = repo.patch(chart)
        assert "post-renderer" in said
        overlay = yaml.safe_load(repo.files()[f"{top}/kustomization.yaml"])
        overlay["patches"] = overlay.get("patches", []) + ready(said)["patches"]
        repo.write({f"{top}/kustomization.yaml": yaml.safe_dump(overlay)})
        repo.sync()
    all_in(repo.stack.up(), "onListenerSet")
    assert (chart / "templates/route.yaml").read_text() == template


def test_other_people_s_words_make_no_link_mention_or_html_in_the_description(tmp_path):
    words = "ask @team at https://a.test/ or `[here](b)` <img src=x> #12"
    said = description([Decision(Entry("apps", "shop"), Hold("Odd", words, "wait"))], Result(), tmp_path)
    parts = [child for token in MarkdownIt().parse(said) for child in token.children or ()]
    assert {each.type for each in parts} == {"text", "code_inline"}
    assert words in "".join(each.content for each in parts)
    assert {"@team", "https://a.test/", "#12"} <= {each.content for each in parts if each.type == "code_inline"}
