"""The tutorial's commands print what it shows, and the guide's YAML is what they leave on the cluster."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml

from certshift_lab.kept import ATTACHED_VARIABLE, FOLDER_VARIABLE

DOCS = Path(__file__).parents[2] / "docs"
BIN = Path(sys.executable).parent
END_OF_COMMAND = "-- the command ended with"


@dataclass
class Command:
    typed: str
    shown: list[str] = field(default_factory=list)


def commands_of(page):
    commands = []
    for block in re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        for line in block.splitlines():
            if line.startswith("$ "):
                commands.append(Command(line[2:]))
            elif line.startswith("> "):
                commands[-1].typed += "\n" + line[2:]
            else:
                commands[-1].shown.append(line)
    return commands


def shows(shown, output):
    """Whether the output has these whole lines in this order, with any text for each `...`."""
    lines = iter(output.splitlines())
    patterns = (".*".join(re.escape(part.strip()) for part in line.split("...")) for line in shown)
    return all(any(re.fullmatch(pattern, line.strip()) for line in lines) for pattern in patterns)


def is_part(shown, live):
    if isinstance(shown, dict):
        return isinstance(live, dict) and all(is_part(value, live.get(key)) for key, value in shown.items())
    if isinstance(shown, list):
        return isinstance(live, list) and all(any(is_part(item, each) for each in live) for item in shown)
    return shown == live


def objects_in_guide(heading):
    section = (DOCS / "migration.md").read_text().partition(f"\n### {heading}\n")[2]
    return list(yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1]))


@pytest.fixture
def env(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != ATTACHED_VARIABLE}
    env |= {FOLDER_VARIABLE: str(tmp_path), "TMPDIR": str(tmp_path), "PATH": f"{BIN}{os.pathsep}{env['PATH']}"}
    yield env
    subprocess.run([BIN / "certshift", "lab", "down"], env=env, capture_output=True, timeout=120)


def test_the_tutorial_works_as_written(env, tmp_path):
    commands = commands_of((DOCS / "tutorial.md").read_text())
    move = next(index for index, command in enumerate(commands) if command.typed.startswith("pulumi up"))
    save = f"kubectl get gateways,listenersets,httproutes,certificates -A -o yaml > {tmp_path}/"
    commands[move : move + 1] = [Command(save + "Before"), commands[move], Command(save + "After")]

    # On standard input, so that the lab's shell reads the lines up to `exit`, as it does from a terminal.
    script = "".join(f"{command.typed}\necho {END_OF_COMMAND} $?\n" for command in commands)
    printed = subprocess.run(
        ["bash"],
        input=script,
        env=env,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    ).stdout
    print(printed)

    results = re.findall(rf"(.*?){END_OF_COMMAND} (\d+)\n", printed, re.DOTALL)
    for command, (output, code) in zip(commands, results, strict=True):
        assert code == "0" and shows(command.shown, output), f"$ {command.typed}\n{output}\nShown: {command.shown}"
    for moment in ("Before", "After"):
        live = yaml.safe_load((tmp_path / moment).read_text())["items"]
        assert [each for each in objects_in_guide(moment) if not is_part([each], live)] == [], moment
