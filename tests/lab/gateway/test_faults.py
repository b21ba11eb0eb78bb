"""A move on a cluster that misbehaves."""

import base64
import json

from certshift_lab.manifests import SECRET
from tests.support import runs
from tests.support.faulty_proxy import FAULTS, FaultyProxy
from tests.support.scene import Scene, all_in


def test_a_move_there_and_back_rides_out_every_fault_of_the_api_server(site, tmp_path):
    apps = site.add_apps("one", "two", "three")
    scene = Scene(site, apps)
    start = scene.snapshot()
    with (
        FaultyProxy(site.lab.kubeconfig, tmp_path, faults=FAULTS, rate=0.15, page_size=10) as proxy,
        site.load(*apps) as load,
    ):
        all_in(scene.up(client=runs.CountingClient(proxy.kubeconfig)), "onListenerSet")
        scene.attach("gateway")
        all_in(scene.up(client=runs.CountingClient(proxy.kubeconfig)), "onGateway")
    assert load.failed == 0, load
    assert set(proxy.injected) == {None, *FAULTS}
    assert scene.snapshot() == start


class Restarter(runs.CountingClient):
    """Restarts programs just after the first write to each of these kinds."""

    def __init__(self, lab, programs):
        super().__init__(lab.kubeconfig)
        self.lab, self.programs = lab, dict(programs)

    def write(self, write):
        stored = super().write(write)
        switch = write.kind.name == "Gateway" and "listeners" in write.changes["spec"]
        for program in self.programs.pop("switch" if switch else write.kind.name, ()):
            self.lab.restart(program)
        return stored


def test_a_restart_of_the_controllers_in_mid_move_fails_no_request(site):
    apps = site.add_apps("one", "two")
    scene, client = (
        Scene(site, apps),
        Restarter(site.lab, {"Certificate": ["cert-manager"], "switch": ["envoy-gateway"]}),
    )
    with site.load(*apps) as load:
        all_in(scene.up(client=client), "onListenerSet")
    assert (load.failed, client.programs) == (0, {}), load


def test_a_restart_of_the_api_server_in_mid_move_fails_no_request(site):
    """Envoy Gateway never repeats a status write that the restart cut off, so it is restarted too."""
    apps = site.add_apps("one", "two")
    scene, client = Scene(site, apps), Restarter(site.lab, {"ListenerSet": ["kube-apiserver", "envoy-gateway"]})
    with site.load(*apps) as load:
        all_in(scene.up(client=client), "onListenerSet")
    assert (load.failed, client.programs) == (0, {}), load


def test_no_private_key_reaches_the_state_the_outputs_the_logs_or_a_file(site, project, tmp_path):
    (app,) = site.add_apps("app")
    (tmp_path / "tmp").mkdir()
    project.env["TMPDIR"] = str(tmp_path / "tmp")
    project.configure(Scene(site, [app]).config)
    said = project.up("--debug", "--logflow", "--verbose=9").output
    encoded = site.kube.get(*SECRET, app.namespace, f"{app.hostname}-listener-tls")["data"]["tls.key"]
    assert encoded == site.kube.get(*SECRET, site.namespace, app.secret)["data"]["tls.key"]
    said += json.dumps([project.state(), project.outputs(), site.kube.list("v1", "Event", app.namespace)])
    files = [path for path in tmp_path.rglob("*") if path.is_file() and ".venv" not in path.parts]
    assert any(path.parent.name == "tmp" for path in files), "Pulumi wrote no log"
    said += "".join(path.read_text(errors="replace") for path in files)
    assert encoded[40:120] not in said
    assert base64.b64decode(encoded).decode().splitlines()[1] not in said
