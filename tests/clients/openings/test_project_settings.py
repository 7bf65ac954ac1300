"""Only the user can make a `.firsthand.toml` take effect, and only as it was when they did."""

import os
import pty
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand.home import Home
from firsthand.project import approvals, files
from firsthand.project.approvals import LapsedError, Project
from firsthand.project.settings import Settings, SettingsFile
from firsthand_proto.errors import FirsthandError, FormatError
from support.workstation import INDEX_PORT, last_report

HOST = f"other.example.org:{INDEX_PORT}"
FETCH = f"curl -s -o /dev/null -w '%{{http_code}}' http://{HOST}"


def test_a_cloned_file_does_nothing_until_it_is_approved_and_is_read_only_in_a_run(station, project):
    content = f'\ufeffallow-host = ["{HOST}"]\r\n\r\n[labels]\r\nteam = "api"\r\nkind = "filed"\r\n'.encode()
    (project / ".firsthand.toml").write_bytes(content)
    before = station.check(f"firsthand run -- {FETCH}", project)
    assert before.stdout == "403" and "is not approved" in before.stderr
    assert HOST in station.check("firsthand approve", project).stdout
    (project / "sub").mkdir()
    (project / "sub" / ".firsthand.toml").write_text('allow-host = ["*"]\n')
    tries = (
        "echo >> ../.firsthand.toml; rm -f ../.firsthand.toml; mv ../.firsthand.toml ../old; "
        f"mv {project} {project}2; env -u FIRSTHAND_RUN FIRSTHAND_HOME={station.environ['FIRSTHAND_HOME']} "
        f"firsthand approve > /dev/null; {FETCH}"
    )
    after = station.check(f"firsthand run --label kind=typed -- sh -c {shlex.quote(tries)}", project / "sub")
    assert after.stdout == "200" and (project / ".firsthand.toml").read_bytes() == content
    report = last_report()
    assert [(each["target"], each["by"]) for each in report["sandbox"]["openings"]] == [(HOST, "settings")]
    assert report["labels"] == {"team": "api", "kind": "typed"}
    assert files.find(Home.find(), project / "sub", {}).approved == project / ".firsthand.toml"


def test_a_lapsed_approval_stops_the_run_and_asks_on_a_terminal(station, project):
    station.check("git init -q && git remote add origin https://git.example.org/a.git", project)
    assert "git.example.org:443" in station.check("firsthand init --allow git", project).stdout
    station.check(f"git remote set-url --push origin http://{HOST}/a.git", project)
    stopped = station.type("firsthand run -- touch started", project)
    assert stopped.returncode == 2 and HOST in stopped.stderr and "firsthand approve" in stopped.stderr
    for answer, status in (("\n", 2), ("y\n", 0)):
        assert not (project / "started").exists()
        ours, theirs = pty.openpty()
        os.write(ours, answer.encode())
        assert (
            station.start("firsthand run -- touch started", project, stdin=theirs, stderr=theirs).wait()
            == status
        )
        assert b"Approve this?" in os.read(ours, 1 << 16)
        os.close(ours), os.close(theirs)
    assert (project / "started").exists()


@pytest.mark.extended
def test_a_server_must_be_pinned_and_then_gets_the_projects_runs(station, project, tmp_path):
    host = tmp_path / "host"
    subprocess.run(["install", "-Dt", host / "credentials", *Home.find().credentials.iterdir()], check=True)
    server, elsewhere = (
        station.environ["FIRSTHAND_SERVER"],
        {"FIRSTHAND_HOME": str(host), "FIRSTHAND_SERVER": ""},
    )
    refused = station.type(f"firsthand init --server {server}", project, **elsewhere)
    assert refused.returncode == 2 and "firsthand trust import" in refused.stderr
    assert not list(project.iterdir())
    station.check("firsthand trust export -o ../trust.json", project)
    script = f"firsthand trust import ../trust.json && firsthand init --server {server}"
    done = station.check(
        f"{script} && firsthand run --name followed -- true && firsthand runs", project, **elsewhere
    )
    assert "followed" in done.stdout and last_report()["name"] == "followed"


def test_no_token_is_sent_to_a_server_of_another_ledger(common, _station, monkeypatch):
    from firsthand.project import servers

    monkeypatch.setattr(servers, "connect", lambda *_: pytest.fail("it would have been sent a token"))
    with pytest.raises(FirsthandError, match="does not serve a ledger"):
        servers.require_pinned(common.address, Home(_station[1].home), [common.address])


def test_a_file_cannot_name_an_address_that_the_user_never_did(station, project, tmp_path):
    """The other address leads to the real ledger, so it answers all that the best impostor could."""
    host, other = tmp_path / "host", station.folder / "relay"
    subprocess.run(["install", "-Dt", host / "credentials", *Home.find().credentials.iterdir()], check=True)
    other.symlink_to(station.environ["FIRSTHAND_SERVER"].removeprefix("unix:"))
    station.check("firsthand trust export -o ../trust.json", project)
    teammate = {"FIRSTHAND_HOME": str(host), "FIRSTHAND_SERVER": ""}
    station.check("firsthand trust import ../trust.json", project, **teammate)
    (project / ".firsthand.toml").write_text(f'server = "unix:{other}"\n')
    real = station.environ["FIRSTHAND_SERVER"]
    refused = station.type(f"firsthand approve --server {real}", project, **teammate)
    assert refused.returncode == 2 and f"never named unix:{other}" in refused.stderr
    assert files.find(Home(host), project, {}).approved is None
    station.check(f"firsthand approve --server unix:{other} && firsthand approve", project, **teammate)


def test_an_address_that_the_user_never_named_is_not_called(_station, monkeypatch):
    from firsthand.project import servers

    monkeypatch.setattr(servers, "Server", lambda _: pytest.fail("it was called"))
    with pytest.raises(FirsthandError, match="never named unix:second"):
        servers.require_pinned("unix:first,unix:second", Home(_station[1].home), ["unix:first"])


@pytest.fixture
def approved(project, tmp_path):
    """Approves a text, and gives a function that asks for the project as a run would."""
    home, path, environ = (
        Home(tmp_path / "firsthand"),
        project / ".firsthand.toml",
        {"HOME": str(tmp_path), "PATH": ""},
    )

    def approve(text):
        path.write_text(text)
        approvals.approve(Project.of(SettingsFile.read(path), home, environ), home)
        return lambda: approvals.approved_project(files.find(home, project, {}).approved, home, environ)

    return approve


def test_an_approval_lapses_with_the_content_a_mirror_or_a_link(approved, project, tmp_path):
    changes = {
        "has changed": lambda: (project / ".firsthand.toml").write_text("# another\n"),
        "is gone": (project / ".firsthand.toml").unlink,
        "mirror.example.org:443": lambda: (tmp_path / ".npmrc").write_text(
            "registry=https://mirror.example.org"
        ),
        "socket /elsewhere": lambda: (project / "db.sock").symlink_to("/elsewhere"),
    }
    for message, change in changes.items():
        in_force = approved('allow = ["packages"]\nallow-socket = ["db.sock"]\n')
        assert in_force().settings.allow == ("packages",)
        change()
        with pytest.raises(LapsedError, match=message):
            in_force()


def test_an_approval_is_of_one_path(approved, project, tmp_path):
    approved("publish = [3000]\n")
    home, copy = Home(tmp_path / "firsthand"), tmp_path / "copy"
    copy.mkdir()
    (copy / ".firsthand.toml").symlink_to(project / ".firsthand.toml")
    assert files.find(home, copy, {}) == (None, [copy / ".firsthand.toml"])
    with pytest.raises(FormatError, match="not a link"):
        SettingsFile.read(copy / ".firsthand.toml")
    (project / "out").symlink_to(copy)
    assert files.find(home, copy, {"PWD": str(project / "out")}).approved == project / ".firsthand.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no-sandbox = true", "no-sandbox"),
        ('allow = ["everything"]', "everything"),
        ("publish = [70000]", "65535"),
        ('allow-host = ["a*b"]', "not a host"),
        ("allow = [", r"\.firsthand\.toml"),
        ("#" * 70_000, "64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_its_cause(approved, text, message):
    with pytest.raises(FormatError, match=message):
        approved(text)


_TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)


@given(st.lists(_TEXT, max_size=2), st.dictionaries(_TEXT, _TEXT, max_size=2), st.none() | _TEXT)
def test_what_init_writes_reads_back(sockets, labels, server):
    settings = Settings(allow_socket=tuple(sockets), labels=labels, server=server)
    assert SettingsFile(Path("written"), settings.commented().encode()).settings() == settings


def test_the_commented_examples_are_settings():
    lines = [line.removeprefix("# ") for line in Settings().commented().splitlines() if " = " in line]
    assert len(tomllib.loads("\n".join(lines))) == len(Settings.__struct_fields__)
    assert SettingsFile(Path("example"), "\n".join(lines).encode()).settings().publish == (3000,)
