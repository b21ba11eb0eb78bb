"""The manual stays true to the code."""

import re
from pathlib import Path

import pytest
import yaml

from certshift.stack.load import resolve_stack
from tools import reference

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_what_the_code_says():
    written = {path.name: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run `make reference`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[^)#]+)", PAGES[0].read_text()))
    assert listed == {str(page.relative_to(ROOT)) for page in PAGES[1:]}


def stack_files():
    for page in PAGES:
        for _, block in re.findall(r"^( *)```yaml\n(.*?)^\1```", page.read_text(), re.MULTILINE | re.DOTALL):
            if block.lstrip().startswith("config:"):
                yield pytest.param(yaml.safe_load(block)["config"], id=page.stem)


@pytest.mark.parametrize("config", list(stack_files()))
def test_every_stack_file_shown_is_accepted(config):
    ours = {key.removeprefix("certshift:"): value for key, value in config.items() if key.startswith("certshift:")}
    ours.pop("include", None)
    assert resolve_stack(ours, ROOT).intents


def test_the_page_of_what_is_stored_has_every_key():
    source = "".join(path.read_text() for path in (ROOT / "components/certshift").rglob("*.py"))
    listed = re.findall(r"^\| `(certshift\.io/[a-z-]+)`", (ROOT / "docs/stored.md").read_text(), re.MULTILINE)
    assert set(listed) == set(re.findall(r"certshift\.io/[a-z-]+", source))
