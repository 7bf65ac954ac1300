"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from firsthand.cli import root
from scripts.reference.pages import FOLDER, pages
from support.harnesses import install
from support.tools import FIRSTHAND, PROJECT, loopback_only, require

README, TUTORIAL = PROJECT / "README.md", PROJECT / "docs" / "tutorial.md"
MANUAL = sorted((PROJECT / "docs").rglob("*.md"))
PAGES = [*sorted(PROJECT.glob("*.md")), *MANUAL]


def name(page):
    return str(page.relative_to(PROJECT))


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def run_examples(page, programs, tmp_path):
    """In order, in an empty folder, with the folder `programs` first on the path. Returns what they printed."""
    steps = (
        code if language == "sh" else f"python <<'PYTHON'\n{code}PYTHON\n"
        for language, code in blocks(page, "sh|python")
    )
    script, folder = "".join(steps), tmp_path / "project"
    folder.mkdir()
    (folder / "examples").symlink_to(PROJECT / "examples")
    path = [programs, *([Path(require("grpcurl")).parent] if "grpcurl" in script else [])]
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
    return result.stdout


@pytest.mark.extended
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh|python") and page != TUTORIAL], ids=name
)
def test_a_pages_examples_run(page, home, tmp_path):
    run_examples(page, Path(FIRSTHAND).parent, tmp_path)


@pytest.mark.timeout(900)
def test_the_tutorial_runs_from_a_wheel_outside_the_checkout(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, PROJECT], check=True
    )
    python = install.environment(
        tmp_path / "venv", "-c", PROJECT / "constraints.txt", *tmp_path.glob("*.whl")
    )
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    printed = run_examples(TUTORIAL, python.parent, tmp_path)
    for _, shown in blocks(TUTORIAL, "text"):
        assert re.sub(r" \(\w{12}\)", "", shown).strip() in re.sub(r" \(\w{12}\)", "", printed)
    assert re.search(r"fix.*return a \+ b", printed)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_and_options_that_cannot_be_run_here_at_least_exist(page):
    for _, code in blocks(page, "console"):
        for line in re.findall(r"^(?:\$ )?firsthand ([a-z].*)", code.replace("\\\n", " "), re.MULTILINE):
            unquoted = re.sub(r"\".*?\"|'.*?'", "TEXT", line)
            words, command = re.split(r" (?:--|\||#|&&) ", unquoted)[0].split(), root
            while isinstance(command, click.Group) and words and re.fullmatch(r"\w[\w-]*", words[0]):
                command = command.get_command(click.Context(command), words.pop(0))
                assert command, line
            known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word.split("=")[0] for word in words if word.startswith("--")} <= {*known, "--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=name)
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
    assert [name(page) for page in MANUAL if f"({name(page)})" not in README.read_text()] == []


def test_the_generated_pages_are_up_to_date():
    stale = [file for file, text in pages().items() if (FOLDER / file).read_text() != text]
    assert stale == [], "run `make reference`"


def commands(command):
    yield command
    context = click.Context(command)
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, inner))


def test_every_command_and_option_has_help():
    options = [
        (each, option)
        for each in commands(root)
        for option in each.params
        if isinstance(option, click.Option)
    ]
    bare = [(each.name, option.name) for each, option in options if not option.help]
    assert bare == []
    assert [each.name for each in commands(root) if not each.help] == []
