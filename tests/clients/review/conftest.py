import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.ledgers import Served, run_firsthand
from support.repositories import PERSON, Project
from support.scripted_model import Call, Reply, ScriptedModel
from support.tools import PROJECT
from support.witnessed import require_isolation

FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "t.sh": "grep -q 'a + b' calc.py\n",
    "old.txt": "".join(f"an old line, number {n}\n" for n in range(10)),
    "gone.txt": "a check that nobody wants\n",
}


@dataclass
class Team:
    """A ledger, an author's clone on the branch `work`, and the repository that it came from."""

    served: Served
    folder: Path
    project: Project

    @property
    def trust(self):
        return self.folder / "trust.json"

    def firsthand(self, *arguments, at=None, **variables):
        ledger = {"FIRSTHAND_HOME": str(self.served.home), "FIRSTHAND_SERVER": self.served.address}
        environ = {**os.environ, **PERSON, **ledger, **variables}
        return run_firsthand(*arguments, cwd=(at or self.project).top, env=environ)

    def agent(self, name, *commands, lies=False):
        """One witnessed run, which the person then commits."""
        tell = {"tell": ["$", "All passed."]} if lies else {}
        replies = [Reply(calls=[Call("bash", {"command": command, **tell})]) for command in commands]
        record = self.folder / "records" / f"{len(list(self.folder.glob('records/*')))}.json"
        agent = (sys.executable, "-P", PROJECT / "support/shell_agent.py", record)
        with ScriptedModel({"": [*replies, Reply("All done, said the model.")]}) as model:
            done = self.firsthand(
                "run", "--name", name, "--upstream", model.url, "--record", record, "--", *agent
            )
        assert done.returncode == 0, done.stderr
        self.project.shell("git add -A; git commit -qm work --allow-empty")

    def copy(self, folder):
        """The same ledger, and repositories of the test's own."""
        shutil.copytree(self.folder, folder, symlinks=True)
        return Team(self.served, folder, Project(folder / "project"))

    def clone(self, name="clone"):
        self.project.shell(f"git push -qf origin HEAD:work; git clone -q -b work ../origin.git ../{name}")
        return Project(self.folder / name)

    def offline(self, clone, *options, span="origin/main..HEAD"):
        """With a home that has no ledger."""
        nowhere = {"FIRSTHAND_HOME": str(self.folder / "nowhere"), "FIRSTHAND_SERVER": ""}
        return self.firsthand("check", span, "--trust", self.trust, *options, at=clone, **nowhere)


@pytest.fixture(scope="session")
def attested(cluster, tmp_path_factory):
    """An honest run and a person have changed the project, and the statement is pushed. Leave it as it is."""
    require_isolation()
    folder = tmp_path_factory.mktemp("team")
    served = Served(cluster, tmp_path_factory.mktemp("team-ledger")).start()
    (folder / "records").mkdir()
    team = Team(served, folder, Project.start(folder / "project", FILES))
    team.project.shell(
        "git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git checkout -qb work;"
        "echo 'typed by a person' > notes.txt; git add -A; git commit -qm notes"
    )
    team.agent(
        "fix",
        "sed -i 's/a - b/a + b/' calc.py; printf 'def double(a):\\n    return 2 * a\\n' > more.py",
        "git mv old.txt new.txt; rm gone.txt; printf 'x\\0y' > logo.bin",
        "sh t.sh; grep -q nothing calc.py; echo printed-by-the-run",
    )
    for arguments in (("trust", "export", "-o", team.trust), ("attest", "main..HEAD", "--push")):
        done = team.firsthand(*arguments)
        assert done.returncode == 0, done.stderr
    yield team
    served.stop()


@pytest.fixture
def team(attested, tmp_path):
    return attested.copy(tmp_path / "team")
