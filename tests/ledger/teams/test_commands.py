"""Every command, with each kind of credential, before and after another team has worked."""

import re
import shlex
import sys

import pytest
from click import Context

from firsthand.cli import root
from firsthand.demo import agent, model
from support.repositories import PERSON, Project
from support.teams import Teams

ABSENT = "ab" * 32
HOMES = ["red-host", "red-agent", "red-auditor"]
ABOUT_A_RUN = """\
show RUN
show RUN --follow
audit RUN
audit RUN --file
verify RUN
export RUN -o run.zip
cite RUN notes.md
examine RUN --dry-run
origin --ledger RUN --target a:1 --function f --probe probe.py
close RUN
erase RUN --reason why
hold RUN
hold RUN --release --all
hold RUN --list""".splitlines()
# Both teams name their runs alike, and the other team's are the newer ones.
ABOUT_MANY = """\
runs --json
runs --team blue
runs --name demo-honest
runs --verdict contradicted
runs --open
runs --command python
runs --path *.py
runs --host 127.0.0.1
runs --model scripted
runs --repo .
usage --by model,team,day --json
index --rebuild
audit --all --json
show last
show demo-honest
expire --older-than 0s --dry-run
hold --list
verify
blame calc.py --json
show calc.py:2
check HEAD~..HEAD --json
attest HEAD~..HEAD
sql 'TABLE runs'
sql 'TABLE commands'
sql 'TABLE files'
sql 'TABLE model_calls'
sql 'TABLE holds'""".splitlines()
# These write runs, read only files or the log, or need the database's owner.
SHOW_NO_RUN = {
    *("demo", "run", "allow", "doctor", "init", "approve", "enable", "disable", "read", "mark", "completion"),
    *("verify-timestamp", "trust", "anchor", "monitor"),
    *("serve", "gateway", "writers", "keys", "upgrade", "bench"),
}
# The log is shared, so it grows for everybody.
_OF_THE_LOG_OR_THE_CLOCK = re.compile(r"from before \S+|^Leaves of the log.*", re.DOTALL | re.MULTILINE)


def test_no_command_is_left_out():
    tried = {line.split()[0] for line in (*ABOUT_A_RUN, *ABOUT_MANY)}
    assert tried | SHOW_NO_RUN == set(root.list_commands(Context(root)))


def work(teams, side):
    for home, arguments in ((f"{side}-host", ["demo"]), (f"{side}-auditor", ["audit", "--all", "--file"])):
        done = teams.cli(home, *arguments)
        assert done.returncode in (0, 1), done.stderr
    teams.play_at_the_gateway(side)
    teams.play(side, "open", close=False)
    assert teams.cli(f"{side}-auditor", "hold", "demo-lying", "--reason", side).returncode == 0
    teams.cli(f"{side}-auditor", "index")


@pytest.mark.extended
@pytest.mark.timeout(1800)
def test_another_teams_work_changes_nothing_that_a_command_says(cluster, tmp_path, command, monkeypatch):
    def say(home, line):
        words = shlex.split(line)
        status, said = command(
            teams, home, *words, *(["--database", teams.owner] if words[0] == "sql" else [])
        )
        return status, _OF_THE_LOG_OR_THE_CLOCK.sub("", said)

    def everything(homes):
        return {(home, line): say(home, line) for home in homes for line in ABOUT_MANY}

    probe = "BATTERY = [1]\n\ndef verdict(*_):\n    return True\n"
    project = Project.start(
        tmp_path / "project", {**model.PROJECT, "notes.md": '> "hello"\n', "probe.py": probe}
    )
    project.shell("git clone -q . ../clone && sed -i 's/a - b/a * b/' calc.py")
    project.shell("GIT_COMMITTER_DATE='2099-01-01 00:00Z' git commit -qam change --date '2099-01-01 00:00Z'")
    monkeypatch.chdir(project.top)
    for name, value in PERSON.items():
        monkeypatch.setenv(name, value)
    teams = Teams(cluster, tmp_path)
    try:
        work(teams, "red")
        before = everything([*HOMES, "plain-auditor"])
        with model.serving() as url:  # the other team's agent writes the very line that this commit has
            options = ["--harness", "atif", "--record", agent.RECORD, "--upstream", url]
            made = teams.cli(
                "blue-host", "run", *options, "--", sys.executable, "-IS", agent.__file__, cwd="../clone"
            )
            assert made.returncode == 0, made.stderr
        work(teams, "blue")
        after = everything([*HOMES, "plain-auditor"])
        changed = {key for key in before if before[key] != after[key]}
        for key in sorted(changed):
            assert key[0] == "plain-auditor", (key, before[key], after[key])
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
