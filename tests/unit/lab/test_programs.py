"""The installer, with recipes that fetch nothing."""

import os
import threading
from dataclasses import dataclass, field

import pytest

from certshift_lab import programs
from certshift_lab.errors import LabError
from certshift_lab.programs import broker, pulumi_recipes
from certshift_lab.programs.cache import folder_of, is_installed
from certshift_lab.programs.catalog import CATALOG
from certshift_lab.programs.recipes import GO_SOURCES, GoBuild, Program, Recipe


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CERTSHIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(broker.VARIABLE, raising=False)


@dataclass(frozen=True)
class StandInRecipe(Recipe):
    content: str = "first"
    breaks: bool = field(default=False, repr=False)
    calls: list = field(default_factory=list, repr=False)

    def make(self, folder, target):
        self.calls.append(sorted(file.name for file in folder.rglob("*")))
        target.write_text(self.content)
        if self.breaks:
            raise LabError("the download broke")


def tool(recipe):
    return Program("tool", "1", "bin/tool", recipe)


def script(file, body):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def test_rival_installers_make_a_program_once():
    recipe = StandInRecipe()
    rivals = [threading.Thread(target=programs.install, args=[tool(recipe)]) for _ in range(8)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert len(recipe.calls) == 1
    assert is_installed(tool(recipe))


def test_a_half_made_program_does_not_count_and_is_cleared():
    with pytest.raises(LabError, match="the download broke"):
        programs.install(tool(StandInRecipe(breaks=True)))
    recipe = StandInRecipe()
    assert not is_installed(tool(recipe))
    programs.install(tool(recipe))
    assert recipe.calls == [["bin"]]


def test_a_changed_recipe_is_made_again():
    programs.install(tool(StandInRecipe("first")))
    changed = tool(StandInRecipe("second"))
    programs.install(changed)
    assert (folder_of(changed) / "bin/tool").read_text() == "second"


def test_the_broker_installs_for_another_process_and_passes_errors_on(monkeypatch):
    good, bad = tool(StandInRecipe()), Program("bad", "1", "bad", StandInRecipe(breaks=True))
    monkeypatch.setattr("certshift_lab.programs.catalog.CATALOG", [good, bad])
    with broker.serving() as variables:
        monkeypatch.setenv(broker.VARIABLE, variables[broker.VARIABLE])
        assert programs.path("tool").read_text() == "first"
        with pytest.raises(LabError, match="the download broke"):
            programs.path("bad")


@pytest.mark.parametrize(
    ("name", "version", "message"),
    [("caddy", None, "no program named 'caddy'"), ("envoy-gateway", "1.7.0", "it has 1.9.1 and 1.8.3")],
)
def test_an_unknown_program_is_refused(name, version, message):
    with pytest.raises(LabError, match=message):
        programs.path(name, version)


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(LabError, match="Set CERTSHIFT_CACHE"):
        programs.install(tool(StandInRecipe()))


@pytest.mark.parametrize(
    ("stand_in_go", "message"),
    [
        (None, "no `go` on PATH"),
        ("echo go version go1.19.8 linux/amd64", r"is go1\.19\. Install Go 1\.21"),
        (
            '[ "$1" = version ] && echo go version go1.24.0 && exit; echo "go.mod requires go >= 1.26.7" >&2; exit 1',
            r"needs Go 1\.26\.7\. Install that, or unset GOTOOLCHAIN",
        ),
    ],
)
def test_a_missing_or_old_go_is_explained(tmp_path, monkeypatch, stand_in_go, message):
    if stand_in_go:
        script(tmp_path / "bin/go", stand_in_go)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(LabError, match=message):
        programs.path("cert-manager")


@pytest.mark.parametrize(
    ("download_works", "told_to_build", "expected"),
    [(True, "", "downloaded"), (False, "", "built"), (True, "1", "built")],
)
def test_the_plugin_is_downloaded_or_else_built(tmp_path, monkeypatch, download_works, told_to_build, expected):
    download = 'mkdir -p plugins/k && printf downloaded > "$PULUMI_HOME/plugins/k/pulumi-resource-kubernetes"'
    stand_in_pulumi = script(tmp_path / "bin/pulumi", download if download_works else "exit 1")
    monkeypatch.setattr(pulumi_recipes, "_packaged_pulumi", lambda: stand_in_pulumi)
    monkeypatch.setattr(GoBuild, "make", lambda self, folder, target: target.write_text("built"))
    monkeypatch.setitem(os.environ, pulumi_recipes.BUILD_PLUGIN_VARIABLE, told_to_build)
    assert programs.path("kubernetes-plugin").read_text() == expected


@pytest.mark.parametrize(
    "program", [each for each in CATALOG if isinstance(each.recipe, GoBuild) and each.recipe.package != "."], ids=str
)
def test_each_go_module_pins_the_version_in_the_catalog(program):
    assert f" v{program.version}" in (GO_SOURCES / program.recipe.module / "go.mod").read_text()
