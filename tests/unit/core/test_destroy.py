"""`pulumi destroy` runs no program, so its provider reads the stack file to see what may be deleted today."""

from pathlib import Path

import pytest

from certshift.hooks import config, session
from certshift.planning import Settings

LAST_UP = {"stackName": "prod", "settings": '{"timeout": "3m", "allowDelete": ["apps.shop", "apps.blog"]}'}
TODAY = "config:\n  certshift:allowDelete: [apps.blog]\n"


def no_proc():
    raise FileNotFoundError("/proc/self/stat")


@pytest.mark.parametrize(
    ("engine", "text", "allowed"),
    [
        pytest.param(Path.cwd, TODAY, ["apps.blog"], id="a name was taken out"),
        pytest.param(Path.cwd, "config:\n  certshift:timeout: 1m\n", [], id="the list was taken out"),
        pytest.param(no_proc, TODAY, [], id="macOS or Windows"),
        pytest.param(lambda: None, TODAY, [], id="pulumi under another name"),
        pytest.param(Path.cwd, None, [], id="no file"),
        pytest.param(Path.cwd, TODAY + "  ]", [], id="a damaged file"),
        pytest.param(Path.cwd, TODAY + "  certshift:include: [gone.yaml]\n", [], id="a missing include"),
    ],
)
def test_the_last_ups_allow_delete_never_counts(tmp_path, monkeypatch, engine, text, allowed):
    (tmp_path / "Pulumi.yaml").write_text("name: tls\nruntime: python\n")
    (tmp_path / "cmdline").write_text("pulumi\0destroy\0")
    if text is not None:
        (tmp_path / "Pulumi.prod.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "engine_process", engine)
    settings = Settings.model_validate_json(session._with_todays_settings(LAST_UP)["settings"])
    assert (list(settings.allow_delete), settings.timeout.total_seconds()) == (allowed, 180)
