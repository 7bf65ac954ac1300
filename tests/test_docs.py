"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
from pathlib import Path

import click
import pytest

from firsthand.cli import root
from support.tools import FIRSTHAND, PROJECT, loopback_only, require

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh|python")], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, home, tmp_path):
    steps = (
        code if language == "sh" else f"python <<'PYTHON'\n{code}PYTHON\n"
        for language, code in blocks(page, "sh|python")
    )
    script, folder = "".join(steps), tmp_path / "project"
    folder.mkdir()
    (folder / "examples").symlink_to(PROJECT / "examples")
    path = [Path(FIRSTHAND).parent, *([Path(require("grpcurl")).parent] if "grpcurl" in script else [])]
    environment = {
        **os.environ,
        "HOME": str(tmp_path),
        "PATH": os.pathsep.join([*map(str, path), os.environ["PATH"]]),
    }
    result = subprocess.run(
        loopback_only(["bash", "-e", "-c", script]),
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_that_cannot_be_run_here_at_least_exist(page):
    for _, code in blocks(page, "console"):
        for line in re.findall(r"^(?:\$ )?firsthand ([a-z].*)", code.replace("\\\n", " "), re.MULTILINE):
            words, command = re.split(r" (?:--|\||#|&&) ", line)[0].split(), root
            while isinstance(command, click.Group) and words and not words[0].startswith("-"):
                command = command.get_command(click.Context(command), words.pop(0))
                assert command, line
            known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word.split("=")[0] for word in words if word.startswith("--")} <= {*known, "--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
