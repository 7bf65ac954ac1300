"""Asks git and the package managers about their settings.

A project can put its own programs on PATH and its own commands in git's settings. So its folders are left out
of PATH, and whatever is asked runs in a sandbox in which it can change nothing and reach nothing.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from firsthand.run.sandbox import Sandbox
from firsthand.run.sandbox.questions import answer_of, sandboxed
from firsthand_proto.errors import FirsthandError

_SECONDS_TO_ANSWER = 20
# What version managers need in order to find the program that they stand in for.
_PASSED = (
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "ASDF_DATA_DIR",
    "VOLTA_HOME",
)


class Asker:
    """For the project in `folder`."""

    def __init__(self, folder: Path, environ: Mapping[str, str], hidden: Sequence[Path]) -> None:
        self.folder, self.environ = folder, environ
        self._sandbox = Sandbox(folder, hidden, read_only=True)
        self.home = Path(environ.get("HOME") or Path.home())
        tops = [top for top in (folder, *folder.parents) if top == folder or (top / ".git").exists()]
        # A home can be a repository too, and what is in it is still the user's.
        self._tops = [top for top in tops if not self.home.resolve().is_relative_to(top)]

    def is_the_projects(self, path: Path | str) -> bool:
        """Whether the project could have put it there, by its name or through a link."""
        spellings = (Path(os.path.abspath(self.folder / path)), Path(os.path.realpath(self.folder / path)))
        return any(spelling.is_relative_to(top) for spelling in spellings for top in self._tops)

    def find(self, name: str) -> str | None:
        """The user's program of that name."""
        return shutil.which(name, path=self._search_path)

    def ask(self, *argv: str, variables: Mapping[str, str] = {}, in_project: bool = False) -> str | None:
        """What the program prints, or None if it is missing or fails."""
        found = self.find(argv[0])
        if found is None:
            return None
        passed = {name: self.environ[name] for name in _PASSED if name in self.environ}
        environ = {**passed, "PATH": self._search_path, "TMPDIR": "/dev/shm", **variables}
        place = self.folder if in_project else Path("/")
        try:
            return answer_of(sandboxed([found, *argv[1:]], self._sandbox, place), environ, _SECONDS_TO_ANSWER)
        except subprocess.TimeoutExpired as error:
            raise FirsthandError(
                f"{found} did not tell its settings within {_SECONDS_TO_ANSWER} s"
            ) from error

    @cached_property
    def _search_path(self) -> str:
        entries = os.get_exec_path(self.environ)
        return os.pathsep.join(
            each for each in entries if os.path.isabs(each) and not self.is_the_projects(each)
        )
