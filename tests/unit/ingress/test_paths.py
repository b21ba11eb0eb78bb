"""Paths keep the meaning that nginx gives them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.ingress import kinds
from certshift.ingress.compare import requests_for
from certshift.ingress.patterns import above, examples, unportable_path
from tests.support.ingresses import converted, ingress, outcome, pick, policy, server_of

REGEX = {"use-regex": "true"}


@pytest.mark.parametrize(
    ("objects", "answers"),
    [
        ([ingress({"/foo": "api"})], {"/foo": "api", "/foo/": "api", "/foo/x": "api", "/foobar": 404, "/FOO": 404}),
        ([ingress({"=/foo": "api", "/foo": "web"})], {"/foo": "api", "/foo/": "web"}),
        ([ingress({"/dir/": "api", "/": "web"})], {"/dir": 301, "/dir/": "api", "/dir/x": "api", "/dirx": "web"}),
        ([ingress({"=/dir/": "api"})], {"/dir": 301, "/dir/": "api", "/dir/x": 404}),
        ([ingress({"/v[0-9]": "api"}, REGEX)], {"/v1": "api", "/V1/x": "api", "/v12": "api", "/x/v1": 404}),
        (
            [ingress({"/v[0-9]": "api"}, REGEX), ingress({"=/ex": "web", "/v1/longer": "admin"}, name="plain")],
            {"/EXtra": "web", "/v1/longer/x": "admin", "/v1/short": "api"},
        ),
        ([ingress({"/a": "api"}, {"rewrite-target": "/"})], {"/A": "api", "/ab": "api"}),
        ([ingress({"/": "web"}, age=1), ingress({"/": "api"}, name="later", namespace="other")], {"/": "web"}),
        ([ingress({"/": "web"}, name="a"), ingress({"/": "api"}, name="b")], {"/": "api"}),
        ([ingress({"/": "web"}, {"app-root": "/app"})], {"/": 302, "/app": "web"}),
        ([ingress({"/(.*)": "web"}, {"rewrite-target": "https://new.test/$1"})], {"/": 302, "/a": 302}),
        ([ingress({"/old": "web"}, {"permanent-redirect": "https://new.test"})], {"/old": 301, "/other": 301}),
    ],
)
def test_a_request_goes_where_nginx_sends_it(objects, answers):
    conversion = converted(*objects)
    assert not conversion.losses
    assert {path: outcome(conversion, path) for path in answers} == answers


def test_implementation_specific_is_a_prefix_by_segments():
    found = ingress({"/impl": "api"})
    found["spec"]["rules"][0]["http"]["paths"][0]["pathType"] = "ImplementationSpecific"
    assert [outcome(converted(found), path) for path in ("/impl", "/impl/x", "/implx")] == ["api", "api", 404]


def test_the_oldest_ingresss_default_backend_gets_the_rest():
    found = ingress({"/a": "api"})
    found["spec"]["defaultBackend"] = {"service": {"name": "web", "port": {"name": "http"}}}
    (ref,) = pick(converted(found), "/b")[1]["backendRefs"]
    assert (ref["name"], ref["port"]) == ("web", 80)


PLAIN = ["/", "/a", "/a/", "/ab", "/a/b", "/b", "/A", "/a/b/"]
PATTERNS = ["/a.", "/.b", "/a(/|$)(.*)", "/[ab]", "/(a|b)/b$"]
REQUESTS = [*PLAIN, "/B", "/aa", "/bb", "/b/b", "/a/b/c", "/a/bc", "/c", "/ab/"]


@st.composite
def hosts(draw):
    found = []
    for number, name in enumerate(("web", "api", "admin")[: draw(st.integers(1, 3))]):
        regex = draw(st.integers(0, 3)) == 0
        choices = st.sampled_from([*PLAIN, *(f"={each}" for each in PLAIN), *(PATTERNS if regex else ())])
        notes = {"whitelist-source-range": f"10.0.{number}.0/24"} | (REGEX if regex else {})
        found.append(
            ingress(dict.fromkeys(draw(st.lists(choices, min_size=1, max_size=4)), name), notes, name, age=-number)
        )
    return found


@given(hosts())
@settings(max_examples=60)
def test_any_host_sends_each_request_to_nginxs_backend_behind_its_guard(objects):
    server, conversion = server_of(*objects), converted(*objects)
    for path in REQUESTS:
        location = server.location_for(path)
        if path in server.slash_redirects:
            assert outcome(conversion, path) == 301
        elif location.backend is None:
            assert outcome(conversion, path) == 404
        else:
            for headers in ({}, {"upgrade": "websocket"}):
                assert outcome(conversion, path, headers=headers) == location.backend["service"]["name"]
                (rule,) = policy(conversion, kinds.SECURITY_POLICY, path, headers=headers)["authorization"]["rules"]
                assert rule["principal"]["clientCIDRs"][0] in location.ingress["metadata"]["annotations"].values()


def test_many_paths_are_split_over_routes_that_all_have_the_guard():
    paths = {f"/p{number}": "api" for number in range(40)}
    conversion = converted(ingress(paths, {"denylist-source-range": "10.0.0.1"}))
    assert max(len(route["spec"]["rules"]) for _, route in conversion.of(kinds.ROUTE)) == 16
    assert all(policy(conversion, kinds.SECURITY_POLICY, path)["authorization"] for path in paths)


@pytest.mark.parametrize(
    ("path", "target", "sent", "received"),
    [
        ("/api(/|$)(.*)", "/$2", "/API/v1/x", "/v1/x"),
        ("/api(/|$)(.*)", "/$2", "/api", "/"),
        ("/(a)$", "/x/$1/$3", "/a", "/x/a/"),
        ("/a/(b)", "/$1", "/a/b/dropped", "/b"),
    ],
)
def test_a_rewrite_replaces_the_whole_path(path, target, sent, received):
    ((_, found),) = converted(ingress({path: "api"}, {"rewrite-target": target})).of(kinds.ROUTE_FILTER)
    rewrite = found["spec"]["urlRewrite"]["path"]["replaceRegexMatch"]
    assert re.sub(rewrite["pattern"], rewrite["substitution"], sent) == received


@pytest.mark.parametrize("path", ["/(?!admin).*", r"/(a)\1", "/a|/b", "/(a", "/a++", "/caf%C3%A9", "/[[:alpha:]]"])
def test_a_path_that_envoy_would_read_otherwise_is_a_loss(path):
    assert unportable_path(path)
    assert [loss.name for loss in converted(ingress({path: "api"}, REGEX)).losses] == [path]


@pytest.mark.parametrize("pattern", [*PATTERNS, r"/u/\d{3}/[^/]+\.(css|js)$", r"/?(.*)", r"/[\w-]+/[A-Z]{2,}"])
def test_examples_of_a_pattern_match_it(pattern):
    assert all(re.match(pattern, each) for each in examples(pattern))


@given(st.integers(1, 2**40), st.integers(-1000, 1000), st.integers(0, 2**44))
def test_the_pattern_for_a_larger_body(limit, step, other):
    for length in (max(limit + step, 0), other):
        assert bool(re.fullmatch(above(limit), str(length))) == (length > limit)


def test_every_path_is_asked_for_with_its_near_misses():
    objects = [ingress({"/api": "api", "=/health": "web"})]
    found = requests_for(server_of(*objects), converted(*objects), ("https", "http"), "/ping?x=1")
    secure = {each.path: each.routed for each in found if each.scheme == "https"}
    expected = {"/api": True, "/api/": True, "/apix": False, "/API": False, "/ap": False, "/health/": False}
    assert secure.items() >= (expected | {"/ping?x=1": False}).items()
    assert {each.path for each in found if each.scheme == "http"} == {"/api", "/api/", "/health"}


@pytest.mark.parametrize(
    ("notes", "secret", "status"),
    [
        ({}, "tls", 308),
        ({}, None, "web"),
        ({"ssl-redirect": "false"}, "tls", "web"),
        ({"force-ssl-redirect": "true"}, None, 308),
    ],
)
def test_port_80(notes, secret, status):
    assert outcome(converted(ingress(annotations=notes, secret=secret)), "/x", "http") == status


def test_a_path_served_on_port_80_keeps_its_guard_there():
    plain = ingress({"/feed": "api"}, {"ssl-redirect": "false", "whitelist-source-range": "10.0.0.0/8"}, name="feed")
    conversion = converted(ingress(age=1), plain)
    assert [outcome(conversion, path, "http") for path in ("/", "/feed")] == [308, "api"]
    assert policy(conversion, kinds.SECURITY_POLICY, "/feed", "http")["authorization"]["defaultAction"] == "Deny"


def test_an_alias_is_served_as_its_host_and_www_redirects():
    found = ingress({"/a": "api"}, {"server-alias": "alias.lab.test", "from-to-www-redirect": "true"})
    assert outcome(converted(found, host="alias.lab.test"), "/a") == "api"
    redirect = pick(converted(found, host="www.shop.lab.test"), "/a")[1]["filters"][0]["requestRedirect"]
    assert redirect == {"statusCode": 308, "hostname": "shop.lab.test"}


@pytest.mark.parametrize(
    ("headers", "services"),
    [
        ({}, "web+next"),
        ({"x-canary": "always"}, "next"),
        ({"x-canary": "never", "cookie": "beta=always"}, "web"),
        ({"x-canary": "maybe", "cookie": "a=1; beta=always"}, "next"),
        ({"cookie": "notbeta=always"}, "web+next"),
        ({"cookie": "beta=never", "upgrade": "websocket"}, "web"),
    ],
)
def test_a_canary_goes_by_header_then_cookie_then_weight_behind_the_main_guard(headers, services):
    notes = {"canary": "true", "canary-weight": "10", "canary-by-header": "x-canary", "canary-by-cookie": "beta"}
    canary = ingress({"/": "next", "/only-here": "next"}, notes, "canary", "other", age=5)
    conversion = converted(ingress(annotations={"whitelist-source-range": "10.0.0.0/8"}), canary)
    assert outcome(conversion, "/only-here", headers=headers) == services
    assert policy(conversion, kinds.SECURITY_POLICY, headers=headers)["authorization"]
    assert [ref["weight"] for ref in pick(conversion, "/")[1]["backendRefs"]] == [90, 10]
    assert [grant["metadata"]["namespace"] for _, grant in conversion.of(kinds.GRANT)] == ["other"]
