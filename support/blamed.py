"""A git repository in which a person and a traced agent take turns, with the runs kept in memory."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from firsthand.git.blaming import Blamer
from firsthand.git.places import Places
from firsthand.git.repository import Repository
from firsthand.git.runs import WitnessedRun
from firsthand_reconciler.index.line_tokens import line_tokens
from firsthand_reconciler.lines.reading import trace_of
from support.audited import report_of
from support.scripted_model import Call, Reply
from support.witnessed import Witnessed

SHELL_AGENT = Path(__file__).with_name("shell_agent.py")
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_EDITOR": "true",
    **{f"GIT_{role}_NAME": "dev" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "dev@example.org" for role in ("AUTHOR", "COMMITTER")},
}
COMMIT = "git add -A && git commit -qm work"
MEANWHILE = 'echo > "$GATE/ask"; cat "$GATE/done"'  # in a command, it waits for the person's next edit


def shell(folder, script):
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | GIT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def replies(commands):
    return [*(Reply("Working.", (Call("bash", {"command": each}),)) for each in commands), Reply("Done.")]


class Project:
    """It stands in for `Runs` too, and finds its runs by the tokens that the index would hold."""

    def __init__(self, folder, setup="", *, git=True):
        self.folder, self.runs, self._tokens = folder, {}, {}
        folder.mkdir(exist_ok=True)
        shell(folder, setup)
        if git:
            shell(folder, f"git init -qb main; git add -A; git commit -qm '{folder}' --allow-empty")

    def person(self, script):
        return shell(self.folder, script)

    def agent(self, name, *commands, meanwhile=(), inside="."):
        """One run. `meanwhile` are the person's scripts, one for each MEANWHILE in the commands."""
        with tempfile.TemporaryDirectory() as gate:
            shell(gate, "mkfifo ask done")
            person = threading.Thread(target=self._interfere, args=(Path(gate), meanwhile), daemon=True)
            person.start()
            run = Witnessed((self.folder / inside).resolve(), mode="trace", env=GIT | {"GATE": gate})
            run.converse(replies(commands), sys.executable, "-IS", SHELL_AGENT, f"{gate}/record.json")
        assert run.status == 0
        self.add(name, report_of(run.run))

    def add(self, name, report):
        self.runs[name] = WitnessedRun.of(report)
        self._tokens[name] = set(line_tokens(trace_of(report.evidence)))

    def proposed(self, places, names, text=None):
        asked = places.tokens(list(names), text)
        return [run for name, run in self.runs.items() if not self._tokens[name].isdisjoint(asked)]

    def lines(self, path, rev=None):
        repository = Repository.around(self.folder / path)
        commit = repository.commit(rev) if rev else None
        return Blamer(self, repository).lines(Places(repository).name(self.folder / path), commit)

    def name_of(self, run):
        return next((name for name, each in self.runs.items() if each is run), None)

    def blame(self, path, rev=None):
        """For each line, its run's name or a dash."""
        return " ".join(self.name_of(line.run) or "-" for line in self.lines(path, rev))

    def _interfere(self, gate, scripts):
        for script in scripts:
            (gate / "ask").read_text()
            self.person(script)
            (gate / "done").write_text("")
