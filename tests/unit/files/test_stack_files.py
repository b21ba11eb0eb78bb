import copy
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from certshift.errors import InputError
from certshift.stack import merge
from certshift.stack.file import read_stack

HEAD = """\
config:
  certshift:issuers:
    le: {existing: {name: le}}
  certshift:gateways:
    public: {namespace: edge, name: shared, probe: {statusOnly: true}}
"""
APP = {
    "gateway": "public",
    "namespace": "no",
    "hostname": "xn--bcher-kva.test",
    "port": 8443,
    "allowHttp1": True,
    "certificate": {"certManager": {"issuer": "le", "duration": "2160h"}},
}
PLAIN = f"{HEAD}  certshift:apps:\n    books: {json.dumps(APP)}\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text("name: certshift\nruntime: python\nstackConfigDir: stacks\n")

    def read(text, encoding="utf-8", **includes):
        files = {"stacks/Pulumi.prod.yaml": text} | {f"apps/{name}.yaml": body for name, body in includes.items()}
        for name, body in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(body.encode(encoding))
        return read_stack(tmp_path / "stacks/Pulumi.prod.yaml")

    return read


def mistakes(read, *arguments, **includes):
    with pytest.raises(InputError) as error:
        read(*arguments, **includes)
    return [problem.removeprefix("stacks/Pulumi.prod.yaml:") for problem in error.value.problems]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_people_write_it(read, encoding):
    loose = """\
x-issued: &issued {certManager: {issuer: le, duration: 90d, renewBefore: }}
certshift:apps:
  books:
    <<: {gateway: public, namespace: no}
    hostname: Bücher.Test.
    port: "8443"
    allowHttp1: "yes"
    attach: ListenerSet
    certificate: *issued
    probe:
---
issuers:
gateways: []
"""
    expected = read(PLAIN).intents
    stack = f"{HEAD}  certshift:apps:\n  certshift:timeout: ''\n  include: apps/*.yaml\n".replace("\n", "\r\n")
    assert read(stack, encoding, books=loose, empty="# None yet").intents == expected


def test_the_project_the_name_and_the_cluster_are_found(read, tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: edge\nconfig:\n  certshift:onHold: {value: fail}\n")
    stack = read(f"{PLAIN}  kubernetes:kubeconfig: kube/config\n  kubernetes:context: {{secure: abc}}\n")
    assert (stack.project.folder, stack.project.name, stack.name) == (tmp_path, "edge", "prod")
    assert (stack.kubeconfig, stack.context) == (str(tmp_path / "kube/config"), "")
    assert stack.encrypted == ("kubernetes:context",)
    assert stack.model.on_hold == "fail"
    assert str(stack.merged.place(("apps", "books"))) == "stacks/Pulumi.prod.yaml:7"


def test_all_mistakes_come_in_one_run(read):
    text = f"""{HEAD}\
  certshift:include: [apps/*.yaml]
  certshift:onHold: fial
  certshift:timout: 5m
  certshfit:apps: {{}}
  certshift:apps:
    a: {{gateway: public, namespace: a, hostnme: a.test, tls: disabled}}
    b: {{gateway: public, namespace: b, hostname: "https://b.test", port: true, tls: disabled}}
    c: {{gateway: publik, namespace: c, hostname: c.test, port: 0443, tls: disabled}}
    d: {{gateway: public, namespace: d, hostname: d.test, tls: disabled}}
    d: {{}}
    e:
certshift:timeout: 1m
"""
    more = "apps:\n  a: {}\n  f: {gateway: public, namespace: f, hostname: D.test, tls: disabled}\n"
    assert mistakes(read, text, more=more) == [
        "apps/more.yaml:2: apps.a: is given twice (first in stacks/Pulumi.prod.yaml:11); keep one of them",
        "apps/more.yaml:3: apps.f: apps.d already claims d.test:443 on Gateway edge/shared; keep one of them",
        "7: onHold: must be 'warn' or 'fail', not 'fial'; did you mean 'fail'?",
        "8: timout: unknown key; did you mean 'timeout'?",
        "9: certshfit:apps: unknown key; did you mean 'certshift:apps'?",
        "11: apps.a.hostnme: unknown key; did you mean 'hostname'?",
        "12: apps.b.hostname: 'https://b.test' is a URL; give only its hostname, with no scheme or path",
        "12: apps.b.port: must be a whole number, not 'true'",
        "13: apps.c.port: Pulumi reads 0443 as the number 291; quote it, or write the number plainly",
        "13: apps.c: gateway 'publik' is not under certshift:gateways; did you mean 'public'?",
        "15: apps.d: this key is repeated (first on line 14); keep one of them",
        "16: apps.e: must be a mapping of keys, not empty",
        "17: certshift:timeout: Pulumi does not see this key here; put it under `config`, as certshift:timeout",
    ]


def test_a_date_that_pulumi_would_respell_must_be_quoted_except_in_an_include(read):
    entry = "{existing: {name: 2026-01-02}}"
    [found] = mistakes(read, HEAD.replace("{existing: {name: le}}", entry))
    assert found == "3: issuers.le.existing.name: Pulumi reads 2026-01-02 as a time, and rewrites it; quote it"
    stack = read(f"{HEAD}  certshift:include: apps/a.yaml\n", a=f"issuers:\n  b: {entry}")
    assert stack.model.issuers["b"].existing.name == "2026-01-02"


def test_an_issuer_s_kind(read):
    assert read(HEAD.replace("name: le", "name: le, kind: clusterissuer")).intents == read(HEAD).intents
    [found] = mistakes(read, HEAD.replace("name: le", "name: le, kind: Clusterisuer"))
    assert found.startswith("3: issuers.le.existing: kind must be ClusterIssuer or Issuer, not 'Clusterisuer'")
    assert read(HEAD.replace("name: le", "name: le, kind: StepIssuer, group: step.test")).intents


def test_a_ca_file_has_a_size_limit_too(read, tmp_path):
    (tmp_path / "big.pem").write_bytes(bytes(8 * 2**20 + 1))
    assert "limit of 8 MiB" in mistakes(read, HEAD.replace("statusOnly: true", "caFile: big.pem"))[0]


def test_a_huge_value_gets_a_short_message(read):
    [found] = mistakes(read, f"{HEAD}  certshift:timeout: {'1s' * 100_000}\n")
    assert "is not a duration" in found and len(found) < 300


def test_a_reference_to_a_wrong_entry_is_no_second_mistake(read):
    assert mistakes(read, PLAIN.replace("namespace: edge, ", "")) == ["5: gateways.public.namespace: is missing"]


def test_one_key_in_two_spellings(read):
    [found] = mistakes(read, PLAIN.replace('"port"', '"allow_http1": false, "port"'))
    assert "allowHttp1 is given twice" in found


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("none/*.yaml", "", "6: include: 'none/*.yaml' matches no file"),
        ("apps", "", "write apps/*.yaml"),
        ("[[a]]", "", "must be a file's path or a pattern, not a list"),
        ("apps/a.yaml", "- a", "apps/a.yaml:1: an include must be a mapping"),
        ("apps/a.yaml", "include: b", "apps/a.yaml:1: include: only the stack file may include"),
        ("apps/a.yaml", "config: {}", "an include has no `config`"),
        ("apps/a.yaml", "\napps: [a]", "apps/a.yaml:2: apps: must map names to entries"),
        ("apps/a.yaml", "aps: {a: 1}", "apps/a.yaml:1: aps: unknown key; did you mean 'apps'?"),
        ("apps/a.yaml", "apps: {", "apps/a.yaml:2: is not valid YAML"),
    ],
)
def test_an_include_that_would_lose_entries_is_an_error(read, pattern, content, message):
    assert message in mistakes(read, f"{HEAD}  certshift:include: {pattern}\n", a=content)[0]


def test_an_include_that_is_a_dead_link_is_an_error(read, tmp_path):
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps/gone.yaml").symlink_to("nowhere")
    [found] = mistakes(read, f"{HEAD}  certshift:include: apps/*.yaml\n", a="# None yet")
    assert found == "apps/gone.yaml: cannot be read: No such file or directory"


def test_a_file_that_two_patterns_match_is_read_once(read, tmp_path):
    text = f"{HEAD}  certshift:include: [apps/*.yaml, '**/a.yaml', {tmp_path}/apps/a.yaml]\n"
    assert list(read(text, a=json.dumps({"apps": {"books": APP}})).model.apps) == ["books"]


def test_too_many_entries(read, monkeypatch):
    monkeypatch.setattr(merge, "MAX_ENTRIES", 2)
    assert "more than the limit of 2 entries" in mistakes(read, PLAIN)[0]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from places(item)


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
WHOLE = yaml.safe_load(PLAIN + "  certshift:allowDelete: [a]\n  certshift:timeout: 1m\n  certshift:waveSize: 2\n")


@given(st.data())
def test_any_value_in_any_place_is_read_or_refused_with_a_line(tmp_path_factory, data):
    document = copy.deepcopy(WHOLE)
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = data.draw(ANY_VALUE)
    path = tmp_path_factory.getbasetemp() / "Pulumi.any.yaml"
    path.write_text(yaml.safe_dump(document))
    try:
        assert read_stack(path).name == "any"
    except InputError as error:
        assert all(mistake.place.line and "\n" not in str(mistake) for mistake in error.mistakes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("blank", ["", " \r\n", "---\n", "null\n"])
def test_a_blank_include_is_an_error(read, blank, encoding):
    [found] = mistakes(read, f"{HEAD}  certshift:include: apps/*.yaml\n", encoding, a=blank)
    assert found.startswith("apps/a.yaml: this include is blank")


def test_an_encrypted_value_leaves_out_only_what_is_decided_by_it(read):
    secure = {"secure": "v1:abc"}
    apps = {"books": APP | {"probe": {"path": secure}}, "shop": APP | {"hostname": secure}}
    stores = {"keystores": {"jks": {"create": True, "password": secure}}}
    apps["wiki"] = APP | {"hostname": "wiki.test", "certificate": {"certManager": {"issuer": "le", "spec": stores}}}
    valkey = {"cache": {"namespace": "prod", "tls": False, "spec": {"config": {"requirepass": secure}}}}
    stack = read(
        f"{HEAD}  certshift:apps: {json.dumps(apps)}\n  certshift:valkey: {json.dumps(valkey)}\n"
        "  certshift:timeout: {secure: v1:abc}\n  kubernetes:cluster: other\n"
    )
    assert (list(stack.model.apps), stack.cluster) == (["books"], "other")
    assert stack.model.valkey["cache"].spec == {"config": {"requirepass": "[secret]"}}
    assert [each.path[:2] for each in stack.merged.warnings] == [("apps", "shop"), ("apps", "wiki"), ("timeout",)]


def test_the_apps_of_an_encrypted_gateway_are_left_out_with_it(read):
    stack = read(PLAIN.replace("name: shared", "name: {secure: v1:abc}"))
    assert [str(intent.entry) for intent in stack.intents] == ["issuers.le"]
