"""Components in a program of the user's own, on the real engine."""

import json

from certshift_lab.manifests import LISTENER_SET
from tests.support.programs import Program, refusal

WITNESS = """
class Witness(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        from certshift.kube.client import Client

        listeners = Client().request("GET", props["path"])["spec"]["listeners"]
        return pulumi.dynamic.CreateResult("seen", {"seen": [each["name"] for each in listeners]})


class Seen(pulumi.dynamic.Resource):
    pass


def witness(**options):
    home = gateway.spec.apply(lambda it: it.namespace)
    path = pulumi.Output.format("/apis/gateway.networking.k8s.io/v1/namespaces/{0}/gateways/shared", home)
    made = Seen(Witness(), "witness", {"path": path, "seen": None}, ResourceOptions(**options))
    pulumi.export("seen", made.seen)

"""


def test_an_entry_leaves_only_when_the_engine_deletes_it(site, project):
    apps = site.add_apps("shop", "blog", "wiki", "docs")
    program = Program(site, project, apps)
    with site.load(*apps) as load:
        output = (
            program(f"""{WITNESS}
shop = app("shop", protect=True)
witness(depends_on=[shop])
app("blog", depends_on=[shop, gateway])
app("wiki", retain_on_delete=True)
app("docs")
""")
            .up()
            .output
        )
        assert program.moved() == {"shop", "blog", "wiki", "docs"}
        assert "tls-shop" not in project.outputs()["seen"]
        assert output.index("apps.shop: done") < output.index("removed the listeners of blog")

        failed = program("app('shop', protect=True)\nraise RuntimeError('half-way')").up(check=False)
        assert failed.code != 0 and "raise RuntimeError('half-way')" in failed.output
        assert program.moved() == {"shop", "blog", "wiki", "docs"}

        output = program("app('shop', protect=True)\napp('docs', key='manual')").up().output
        assert "apps.blog: will move blog.lab.test back" in output and "apps.wiki: will" not in output
        assert program.moved() == {"shop", "wiki", "docs"}

        project.destroy("--exclude-protected")
        assert program.moved() == {"shop", "wiki"}
        assert "protect" in refusal(project.destroy(check=False))
        assert program.moved() == {"shop", "wiki"}
    assert load.failed == 0, load


def test_a_secret_stays_a_secret(site, project, lab):
    marker = "marker7f3a"
    [shop] = site.add_apps("shop")
    program = Program(site, project, [shop])
    project.run("config", "set", "--secret", "token", marker)
    # A derived value is one that Pulumi's own filter does not know.
    path = "pulumi.Config().require_secret('token').apply(lambda token: f'/?token={token[::-1]}')"
    program(f"app('shop', {{'probe': certshift.AppProbe(path={path})}})")
    said = project.preview("--diff").output
    run = project.start("up", "--diff")
    run.wait_for_output("removed the listeners of")
    during = site.kube.list(*LISTENER_SET, shop.namespace)
    said += run.wait().output
    assert project.outputs()["shop"] == "onListenerSet"
    said += program("").up("--diff").output
    assert program.moved() == set()
    state = [
        each.read_text(errors="replace") for each in (project.directory / ".pulumi/state").rglob("*") if each.is_file()
    ]
    events = site.kube.list("v1", "Event", shop.namespace)
    assert during and events and any("certshift:Entry" in text for text in state)
    for text in (said, json.dumps([during, events]), *state):
        assert marker not in text and marker[::-1] not in text
