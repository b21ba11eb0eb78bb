"""The real Kustomize fetches nothing, however a repository names a remote file."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from certshift.files.kustomize import Kustomizations, build
from certshift_lab import programs

OBJECT = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


def builtin(kind, rest):
    return f"apiVersion: builtin\nkind: {kind}Transformer\nmetadata: {{name: a}}\n{rest}\n"


PATCHER = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": "URL"}
TRANSFORMERS = {
    "folded.yaml": builtin("Patch", "path: >-\n  URL"),
    "flow.yaml": builtin("PatchStrategicMerge", "paths: [URL]"),
    "value.yaml": builtin("ValueAdd", "targetFilePath: URL"),
    "replace.yaml": builtin("Replacement", "replacements: [{path: URL}]"),
    "one.json": json.dumps(PATCHER),
    "plugin.json": json.dumps(PATCHER | {"apiVersion": "example.com/v1", "path": "a.yaml"}),
}
FOLDER = {"t/kustomization.yaml": "resources: [p.yaml]", "t/p.yaml": builtin("Patch", "path: URL")}
REMOTE = [
    {key: ["URL"] for key in ("components", "crds", "configurations", "patchesStrategicMerge", "generators")}
    | {key: [{"path": "URL"}] for key in ("patches", "patchesJson6902", "replacements")}
    | {"openapi": {"path": "URL"}, "bases": ["URL", "git::URL.git//a?ref=v1"], "validators": ["URL"]}
    | {"configMapGenerator": [{"name": "b", "env": "URL"}, {"name": "c", "envs": ["URL"], "files": ["URL", "k=URL"]}]},
    {"transformers": ["URL", "t", json.dumps(PATCHER), *TRANSFORMERS]},
    {"openAPI": {"path": "URL"}, "patches": [{"Path": "URL"}], "Transformers": ["one.json"], "crds": ["LOUD"]},
]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.path('kubectl').parent}{os.pathsep}{os.environ['PATH']}")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def built(folder, url, spec):
    files = (
        TRANSFORMERS | FOLDER | {"a.yaml": OBJECT, "kustomization.yaml": json.dumps({"resources": ["a.yaml"]} | spec)}
    )
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace("URL", url).replace("LOUD", url.upper()))
    kustomization = Kustomizations().read(folder / "kustomization.yaml")
    return kustomization.left_out, [each.obj for each in build(kustomization)]


@pytest.mark.parametrize("spec", REMOTE)
def test_what_is_remote_is_left_out_and_the_rest_is_built(tmp_path, server, spec):
    left_out, objects = built(tmp_path, f"http://127.0.0.1:{server.server_port}/x", spec)
    assert (server.asked, objects[0]["metadata"]["name"]) == ([], "a")
    assert len(left_out) >= len(spec)


def test_a_url_that_is_only_a_value_stays(tmp_path, server):
    url = f"http://127.0.0.1:{server.server_port}/x"
    notes = builtin("Annotations", "annotations: {docs: URL}\nfieldSpecs: [{path: metadata/annotations, create: true}]")
    left_out, (made,) = built(tmp_path, url, {"transformers": [notes]})
    assert (server.asked, left_out, made["metadata"]["annotations"]) == ([], [], {"docs": url})
