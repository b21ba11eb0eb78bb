"""What a reviewer reads."""

from tests.support.scene import Scene, all_in


def test_ten_apps_and_one_edit_take_few_lines(site, project):
    scene = Scene(site, site.add_apps(*(f"app-{number}" for number in range(10))))
    project.configure(scene.config)
    moving = project.up().output
    all_in(project.outputs()["apps"], "onListenerSet")
    scene.apps["app-3"]["probe"] = {"path": "/healthz"}
    scene.apps["app-3"]["certificate"]["certManager"]["duration"] = "30d"
    project.configure(scene.config)
    edit = project.preview("--diff").output
    assert "app-9.lab.test  onListenerSet  real connection  none" in moving and "waiting: " in moving
    assert "/healthz" in edit and "app-4" not in edit
    assert len(moving.splitlines()) < 150
    assert len(edit.splitlines()) < 80
