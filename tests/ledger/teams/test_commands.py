"""Every command, with each kind of credential, before and after another team has worked."""

import re
import shlex

import pytest
from click import Context

from firsthand.cli import root
from support.teams import Teams

ABSENT = "ab" * 32
HOMES = ["red-host", "red-agent", "red-auditor"]
ABOUT_A_RUN = [
    *(
        "show RUN",
        "show RUN --follow",
        "audit RUN",
        "audit RUN --file",
        "verify RUN",
        "export RUN -o run.zip",
    ),
    *(
        "cite RUN notes.md",
        "examine RUN --dry-run",
        "origin --ledger RUN --target a:1 --function f --probe probe.py",
    ),
    *("close RUN", "erase RUN --reason why", "hold RUN", "hold RUN --release --all", "hold RUN --list"),
]
# Both teams name their runs alike, and the other team's are the newer ones.
ABOUT_MANY = [
    *(
        "runs --json",
        "runs --team blue",
        "runs --name demo-honest",
        "runs --verdict contradicted",
        "runs --open",
    ),
    *(
        "runs --command python",
        "runs --path *.py",
        "runs --host 127.0.0.1",
        "runs --model demo",
        "runs --repo x",
    ),
    *(
        "usage --by model,team,day --json",
        "index --rebuild",
        "audit --all --json",
        "show last",
        "show demo-honest",
    ),
    *("expire --older-than 0s --dry-run", "hold --list", "verify --json"),
    *(f"sql 'TABLE {view}'" for view in ("runs", "commands", "files", "model_calls", "holds")),
]
# These write runs, read only files or the log, or need the database's owner.
SHOW_NO_RUN = {
    *("demo", "run", "allow", "doctor", "init", "approve", "enable", "disable", "read", "mark", "completion"),
    *(
        "verify-timestamp",
        "trust",
        "anchor",
        "monitor",
        "serve",
        "gateway",
        "writers",
        "keys",
        "upgrade",
        "bench",
    ),
}
# The log is shared, so it grows for everybody.
_OF_THE_LOG_OR_THE_CLOCK = re.compile(
    r'"(\w*leaves|\w*checkpoint\w*|stamp|time|before|\w+_us)": [^,}\n]+|from before \S+|"stamp": \{.*?\}',
    re.DOTALL,
)


def test_no_command_is_left_out():
    tried = {line.split()[0] for line in (*ABOUT_A_RUN, *ABOUT_MANY)}
    assert tried | SHOW_NO_RUN == set(root.list_commands(Context(root)))


def work(teams, side):
    for home, arguments in ((f"{side}-host", ["demo"]), (f"{side}-auditor", ["audit", "--all", "--file"])):
        done = teams.cli(home, *arguments)
        assert done.returncode in (0, 1), done.stderr
    teams.play(side, "open", close=False)
    teams.play_at_the_gateway(side)
    assert teams.cli(f"{side}-auditor", "hold", "demo-lying", "--reason", side).returncode == 0
    teams.cli(f"{side}-auditor", "index")


@pytest.mark.extended
@pytest.mark.timeout(1200)
def test_another_teams_work_changes_nothing_that_a_command_says(cluster, tmp_path, command, monkeypatch):
    def say(home, line):
        words = shlex.split(line)
        status, said = command(
            teams, home, *words, *(["--database", teams.owner] if words[0] == "sql" else [])
        )
        return status, _OF_THE_LOG_OR_THE_CLOCK.sub("", said)

    def everything(homes):
        return {(home, line): say(home, line) for home in homes for line in ABOUT_MANY}

    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text('> "hello"\n')
    (tmp_path / "probe.py").write_text("BATTERY = [1]\n\ndef verdict(*_):\n    return True\n")
    teams = Teams(cluster, tmp_path)
    try:
        work(teams, "red")
        before = everything([*HOMES, "plain-auditor"])
        work(teams, "blue")
        after = everything([*HOMES, "plain-auditor"])
        changed = {key for key in before if before[key] != after[key]}
        assert {key: after[key] for key in changed if key[0] in HOMES} == {
            key: before[key] for key in changed if key[0] in HOMES
        }
        assert {line for _, line in changed} == set(ABOUT_MANY), (
            "the auditor of all teams must see the difference"
        )
        assert say("red-host", "audit demo-honest")[0] == 0 and say("red-host", "audit demo-lying")[0] == 1

        theirs = [run for (run,) in teams.sql("SELECT run FROM firsthand_audit.runs WHERE team = 'blue'")]
        for home in HOMES:
            for line in ABOUT_A_RUN:
                expected = say(home, line.replace("RUN", ABSENT))
                assert expected[0] == 2 and "Usage" not in expected[1], expected
                for run in theirs:
                    status, said = say(home, line.replace("RUN", run))
                    assert (status, said.replace(run, ABSENT)) == expected, (home, line)
    finally:
        teams.stop()
