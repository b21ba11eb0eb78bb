"""Resource options, Outputs and secrets on the components, under Pulumi's mocks."""

import json

import pulumi
import pytest
from pulumi import Output, ResourceOptions

import certshift
from certshift.engine.subjects import encode
from certshift.errors import InputError
from certshift.gateway.spec.intents import AppIntent
from certshift.hooks import state
from certshift.hooks.inputs import output
from tests.support.pulumi_mocks import ENTRY, LEDGER, SHIFT, Engine, deploy, is_secret, revealed

EDGE = certshift.GatewaySpec(namespace="edge", name="gw")
MARKER = "marker-7f3a"


class Provider(pulumi.ProviderResource):
    """Stands in for pulumi-kubernetes's, whose import takes seconds. The lab uses the real one."""

    def __init__(self, name, **given):
        keys = ("kubeconfig", "context", "cluster", "render_yaml_to_directory")
        super().__init__("kubernetes", name, dict.fromkeys(keys) | given)


class Thing(pulumi.CustomResource):
    def __init__(self, name, **options):
        super().__init__("test:index:Thing", name, {"value": name}, ResourceOptions(**options))


def spec(name, **fields):
    given = {"namespace": name, "hostname": f"{name}.test", "certificate": {"secretName": "tls"}} | fields
    return certshift.AppSpec(**given)


def app(name, gateway, fields=None, **options):
    return certshift.App(name, spec(name, **fields or {}), gateway=gateway, opts=ResourceOptions(**options))


def of_type(engine, type_):
    return {each.name: each.inputs for each in engine.made if each.typ == type_}


def order(engine):
    return [f"{each.typ.rpartition(':')[2]} {each.name}" for each in engine.made]


def test_a_program_that_raises_applies_nothing():
    def program():
        app("shop", certshift.Gateway("public", EDGE))
        raise RuntimeError("half-way")

    engine = Engine()
    with pytest.raises(RuntimeError, match="half-way"):
        deploy(program, engine=engine)
    assert not engine.inputs.keys() & {LEDGER, ENTRY, SHIFT}


def test_an_invoke_between_components_does_not_start_the_rollout():
    def program():
        gateway = certshift.Gateway("public", EDGE)
        pulumi.runtime.invoke("test:index:get", {})
        return app("shop", gateway).state

    assert deploy(program)[1] == "ready"


@pytest.mark.parametrize("how", ["provider", "providers", "parent", "rollout"])
def test_a_provider_chooses_the_cluster(how):
    def program():
        prod = Provider("prod", kubeconfig="prod.yaml", context="admin", cluster="east")
        options = {"providers": [prod]} if how != "provider" else {"provider": prod}
        if how == "parent":
            options = {"parent": pulumi.ComponentResource("test:index:Team", "team", None, ResourceOptions(**options))}
        opts = ResourceOptions(**options)
        given = {"rollout": certshift.Rollout("edge", opts=opts)} if how == "rollout" else {"opts": opts}
        return app("shop", certshift.Gateway("public", EDGE, **given)).state

    engine, _ = deploy(program, {"kubernetes:context": "ambient"})
    ways = [each.inputs for each in engine.made if each.typ in (LEDGER, ENTRY, SHIFT)]
    assert {(each["kubeconfig"], each["context"], each["kubeCluster"]) for each in ways} == {
        ("prod.yaml", "admin", "east")
    }
    assert len(ways) == 4


def test_the_config_keys_choose_the_default_rollouts_cluster():
    config = {"kubernetes:context": "admin", "kubernetes:cluster": "east"}
    ledger = deploy(certshift.run, config, secret=["kubernetes:context"])[0].inputs[LEDGER]
    assert (is_secret(ledger["context"]), ledger["sealed"], ledger["kubeCluster"]) == (True, ["context"], "east")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda: {"provider": Provider("prod", context="prod")}, "another kubeconfig or context than the rollout"),
        (lambda: {"provider": Provider("dry", render_yaml_to_directory="out")}, "render_yaml_to_directory"),
        (lambda: {"ignore_changes": ["spec"]}, "apps.shop: the resource option ignore_changes cannot be used"),
        (lambda: {"custom_timeouts": pulumi.CustomTimeouts(create="1m")}, "set certshift:timeout"),
        (lambda: {"import_": "shop"}, "finds its objects"),
        (lambda: {"replace_on_changes": ["*"]}, "changed in place"),
        (lambda: {"version": "1.0.0"}, "no meaning here"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        deploy(lambda: app("shop", certshift.Gateway("public", EDGE), **options()).state)


def test_dependencies_wait_in_both_directions():
    def program():
        gateway = certshift.Gateway("public", EDGE)
        shop = app("shop", gateway, depends_on=[Thing("before"), gateway])
        return [app("blog", gateway, depends_on=shop).state, Thing("after", depends_on=[shop]).id]

    engine, _ = deploy(program)
    wanted = ["Thing before", "Ledger certshift", "Entry public", "Entry shop", "Entry blog", "Shift certshift"]
    assert [each for each in order(engine) if each.split()[0] in ("Thing", "Ledger", "Entry", "Shift")] == [
        *wanted,
        "Thing after",
    ]
    assert state.components_of(engine.inputs[SHIFT])["apps.blog"].after == ("apps.shop",)


def test_an_app_waits_for_an_issuer_in_another_rollout():
    def program():
        gateway = certshift.Gateway("public", EDGE, rollout=certshift.Rollout("edge"))
        issuer = certshift.Issuer("ca", {"existing": {"name": "ca"}})
        return certshift.App(
            "shop", spec("shop", certificate={"certManager": {}}), gateway=gateway, issuer=issuer
        ).state

    made = order(deploy(program)[0])
    assert made.index("Shift certshift") < made.index("Ledger edge")


@pytest.mark.parametrize("first", ["gateway", "app"])
def test_a_circle_never_hangs(first, monkeypatch):
    monkeypatch.setattr("certshift.hooks.members._IDLE_SECONDS", 0.02)

    def program():
        gateway = certshift.Gateway("public", EDGE)
        between = Thing("blog", depends_on=[gateway if first == "gateway" else app("shop", gateway)])
        return app("blog", gateway, {"namespace": between.value}).state

    if first == "gateway":
        assert deploy(program)[1] == "ready"
    else:
        with pytest.raises(InputError, match=r"waits for something that waits for apps\.shop"):
            deploy(program)


def test_fields_take_outputs_at_any_depth_and_are_then_validated():
    def program(port):
        service = certshift.Backend(name=Output.from_input("web"), port=Output.from_input(port))
        return app("shop", certshift.Gateway("public", EDGE), {"namespace": Thing("team").value, "service": service})

    [text] = of_type(deploy(lambda: program(81).state)[0], ENTRY)["shop"]["entries"].values()
    assert (json.loads(text)["spec"]["namespace"], json.loads(text)["spec"]["service"]["port"]) == ("team", 81)
    with pytest.raises(InputError, match=r"apps\.shop: service\.port: "):
        deploy(lambda: program(0).state)


def test_one_unknown_output_leaves_the_other_entries_known():
    def program():
        gateway = certshift.Gateway("public", EDGE)
        app("shop", gateway)
        app("blog", gateway, {"namespace": output(None, known=False)})

    shift = deploy(program, preview=True)[0].inputs[SHIFT]
    assert (sorted(revealed(shift["entries"])), shift["unknown"]) == (
        ["apps/edge/gw/shop/shop.test", "gateways/edge/gw"],
        ["apps.blog"],
    )


def in_the_clear(value):
    if isinstance(value, dict) and not is_secret(value):
        return " ".join(f"{key} {in_the_clear(item)}" for key, item in value.items())
    return "" if is_secret(value) else str(value)


def test_a_secret_output_is_in_no_input_in_the_clear_and_only_its_own_report_is_secret():
    def program():
        gateway = certshift.Gateway("public", EDGE)
        apps = app("shop", gateway, {"hostname": Output.secret(f"{MARKER}.test")}), app("blog", gateway)
        return [each.state.is_secret() for each in apps]

    engine, secrecy = deploy(program)
    assert MARKER in str(revealed(engine.inputs[LEDGER]["entries"]))
    assert MARKER not in " ".join(in_the_clear(each.inputs) for each in engine.made)
    assert secrecy == [True, False]


def test_secret_config_is_in_no_input_in_the_clear():
    valkey = {"cache": {"namespace": "prod", "tls": False, "spec": {"config": {"requirepass": MARKER}}}}
    config = {"certshift:valkey": json.dumps(valkey), "certshift:allowDelete": MARKER}
    engine, _ = deploy(certshift.run, config, secret=config)
    assert MARKER in state.secrets_in({"entries": revealed(engine.inputs[SHIFT]["entries"])})
    assert MARKER not in " ".join(in_the_clear(each.inputs) for each in engine.made)


def test_a_mistake_does_not_quote_a_secret():
    with pytest.raises(InputError, match=r"hostname: '\[secret\]' is a URL"):
        deploy(lambda: app("shop", certshift.Gateway("public", EDGE), {"hostname": Output.secret(f"{MARKER}/")}).state)


def stored(*apps, components=True, **options):
    """Each app is its name, or that and its fields."""
    given = [(each, {}) if isinstance(each, str) else each for each in apps]
    intents = [part for name, more in given for part in AppIntent.of(name, spec(name, **more), EDGE, None).parts()]
    listed = {f"apps.{name}": json.dumps(options.get(name, {})) for name, _ in given}
    return {"entries": encode(intents)} | ({"components": listed} if components else {})


MOVED = ("blog", {"namespace": "other"})
HEIR = ("heir", {"hostname": "blog.test"})


@pytest.mark.parametrize(
    ("olds", "news", "at_once", "by_the_engine"),
    [
        (stored("blog", components=False), stored(), True, False),
        (stored("blog", components=False), stored() | {"unknown": ["apps.blog"]}, False, False),
        (stored("blog", components=False), stored() | {"elsewhere": ["apps.blog"]}, False, False),
        (stored("blog"), stored(), False, True),
        (stored("blog"), stored() | {"unknown": ["apps.blog"]}, False, False),
        (stored("blog", blog={"retain": True}), stored(), False, False),
        (stored("blog"), stored(MOVED), True, True),
        (stored("blog"), stored(HEIR), True, True),
        (stored("blog", blog={"protect": True}), stored(HEIR), False, True),
        (stored("blog", blog={"retain": True}), stored(MOVED), False, False),
        (stored(("blog", {"extra_hostnames": ["b.test"]}), blog={"retain": True}), stored("blog"), True, False),
    ],
)
def test_who_takes_an_absent_entry_off(olds, news, at_once, by_the_engine):
    assert (bool(state.just_dropped(olds, news)), bool(state.parting(olds, news))) == (at_once, by_the_engine)


def test_an_entry_whose_turn_has_not_come_is_left_out():
    olds, edit = stored("blog"), ("blog", {"allow_http1": True})
    news = stored("shop", edit, "wiki", blog={"after": ["apps.shop"]}, wiki={"after": ["apps.blog"]})
    expected = [stored("shop"), stored("shop", edit), news]
    assert list(state.turns(olds, news)) == [each["entries"] for each in expected]
    assert list(state.turns(news, news)) == [news["entries"]]
