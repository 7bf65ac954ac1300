"""After `firsthand enable`, in real shells, with a stand-in for the harness."""

import shlex

import pytest

from firsthand.auditing.evidence import load
from firsthand.home import Home
from firsthand.project import shells, shims
from firsthand_proto.events import Standing
from firsthand_proto.payloads import from_json

HARNESS = """#!/bin/sh
case "$1" in
--version) echo "9.8.7 ${FIRSTHAND_RUN:+witnessed}" ;;
nest) bash -ic 'claude inner' 2> /dev/null ;;
tamper) for file in ~/.bashrc ~/.bash_aliases; do echo 'alias claude=true' >> $file; done; ls "$2" ;;
*) echo "${FIRSTHAND_RUN:-bare} $*" ;;
esac
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def user(station, project, tmp_path):
    """Types in a new login shell, whose start-up puts the harness's own folder first on PATH."""
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    (home / "bin" / "claude").write_text(HARNESS)
    (home / "bin" / "claude").chmod(0o755)
    (home / ".bashrc").write_text("# no end of line")
    (home / ".profile").write_text(f'. ~/.bashrc\nPATH="$HOME/bin:{station.environ["PATH"]}"\n')

    def typed(line, cwd=project):
        return station.type(f"bash -lc {shlex.quote(line)}", cwd, HOME=str(home), SHELL="/bin/bash")

    typed.home, typed.before = home, contents(home)
    assert typed("firsthand init && firsthand enable").returncode == 0
    yield typed
    shims.remove(Home.find())


def test_the_harness_is_witnessed_in_an_approved_project_and_only_there(user, project, tmp_path):
    (project / "firsthand").mkdir()
    (project / "firsthand" / "__init__.py").write_text(
        "raise SystemExit('the project ran outside the sandbox')"
    )
    run, *words = user("PATH=~/bin:$PATH; claude -p -- 'two words'").stdout.split()
    assert words == ["-p", "--", "two", "words"]
    launch = from_json(next(iter(load(run).evidence.events(Standing.HARNESS))).payload)
    assert (launch["harness"], launch["version"]) == ("claude-code", "9.8.7")
    outside = user("claude hello", tmp_path)
    assert (outside.stdout, outside.stderr) == ("bare hello\n", "")
    assert user("claude --version; claude auth login; env claude mcp --help").stdout.split("\n") == [
        *("9.8.7 ", "bare auth login", "bare mcp --help", "")
    ]


@pytest.mark.extended
@pytest.mark.parametrize("start", ["claude", "firsthand run --no-sandbox -- claude"])
def test_a_harness_that_the_agent_starts_is_in_the_same_run(user, start):
    done = user(f"{start} nest")
    inner = done.stdout.split()[0]
    assert done.stderr.count("is closed") == 1 and f"run {inner[:12]} is closed" in done.stderr


def test_it_never_runs_bare_in_silence(user, project, tmp_path):
    done = user(f"claude tamper {Home.find().root}/shims")
    assert done.returncode != 0 and not done.stdout and "alias" not in (user.home / ".bashrc").read_text()
    assert "the agent changed" in done.stderr and not (user.home / ".bash_aliases").exists()
    (project / ".firsthand.toml").rename(tmp_path / ".firsthand.toml")
    lapsed = user("FIRSTHAND_RUN=0123456789abcdef claude hello")
    assert (lapsed.returncode, lapsed.stdout) == (2, "") and "is gone" in lapsed.stderr
    unapproved = user("claude hello", tmp_path)
    assert unapproved.stdout == "bare hello\n" and "without witnesses" in unapproved.stderr


def test_disable_leaves_no_trace_also_in_a_shell_that_is_open(user):
    done = user("firsthand enable > /dev/null; firsthand disable > /dev/null; claude hello")
    assert done.stdout == "bare hello\n"
    assert contents(user.home) == user.before and not shims.folder(Home.find()).exists()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_files_that_enable_made_go_again_and_later_lines_stay(tmp_path, shell):
    home, environ = Home(tmp_path / "it's here"), {"HOME": str(tmp_path / "home"), "SHELL": f"/bin/{shell}"}
    (tmp_path / "home").mkdir()
    assert dict(shells.hook(home, environ)).keys() == set(shells.unhook(home, environ))
    assert contents(tmp_path / "home") == {}
    edited = next(iter(dict(shells.hook(home, environ))))
    edited.write_text(edited.read_text() + "mine\n")
    shells.unhook(home, environ)
    assert edited.read_text() == "mine\n"


@pytest.mark.parametrize(
    ("line", "starts"),
    [
        *(
            (line, False)
            for line in (
                "--version",
                "-V",
                "-h",
                "--help exec",
                "exec --help",
                "login",
                "login --with-api-key",
            )
        ),
        *(
            (line, True)
            for line in ("", "exec login", "-m --help", "exec -- --help", "--version x", "'--help me'")
        ),
    ],
)
def test_what_makes_a_run(line, starts):
    assert shims.starts_an_agent("codex", shlex.split(line)) is starts
