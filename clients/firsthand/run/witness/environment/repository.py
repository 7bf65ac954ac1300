"""What git says about the workspace.

These calls run outside the sandbox on a repository that the harness can write, so they must start nothing.
"""

import os
import subprocess
from collections.abc import Collection, Mapping

from firsthand_proto.environment import Git, Repository

_INERT = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "-c", "safe.directory=*")
_KEPT_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_DIR", "GIT_WORK_TREE")
_PATIENCE_SECONDS = 20
_BRIEFLY_SECONDS = 0.5  # for what can be done without, since the harness waits


class GitView:
    """Knows nothing if git is not installed, or the workspace is in no repository."""

    def __init__(self, workspace: str, environ: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._environ = {name: environ[name] for name in _KEPT_VARIABLES if name in environ}
        self.repository: Repository | None = None
        self.tracked: frozenset[str] = frozenset()

    def open(self) -> None:
        """Call before the harness starts."""
        places = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
        lines = self._git("rev-parse", *places).splitlines()
        if len(lines) != 4:
            return
        top, own, common, hooks = (os.path.realpath(os.path.join(self._workspace, line)) for line in lines)
        self.repository = Repository(top=top, stores=list(dict.fromkeys((common, own))), hooks=hooks)
        self._identify(self.repository)
        self.tracked = frozenset(_entries(self._git("ls-files", "-z")))

    def sort(self, paths: Collection[str]) -> Git:
        """Which of these paths in the workspace were tracked, and which others are ignored."""
        others = [
            f"./{path}\0" for path in paths if path not in self.tracked and ".git" not in path.split("/")
        ]
        ignored = ""
        if others and self.repository:
            ignored = self._git("check-ignore", "--no-index", "--stdin", "-z", given="".join(others))
        return Git(
            tracked=sorted(self.tracked.intersection(paths)),
            ignored=[path.removeprefix("./") for path in _entries(ignored)],
        )

    def head(self, folder: str) -> tuple[str, dict[str, tuple[str, str]]]:
        """The id of HEAD's tree, and the mode and id of each file in it or in a submodule that is there."""
        tree = self._git("-C", folder, "rev-parse", "--verify", "HEAD^{tree}").strip()
        files: dict[str, tuple[str, str]] = {}
        for entry in _entries(self._git("-C", folder, "ls-tree", "-rz", tree)):
            details, _, path = entry.partition("\t")
            mode, kind, blob = details.split()
            if kind == "blob":
                files[path] = mode, blob
            elif _is_repository(inner := os.path.join(folder, path)):
                files |= {f"{path}/{name}": file for name, file in self.head(inner)[1].items()}
        return tree, files

    def unignored(self, folder: str) -> list[str]:
        """The files that git tracks or would offer to add, with those of the repositories inside."""
        listed = self._git("-C", folder, "ls-files", "-z", "--stage")
        entries = [(each.startswith("160000"), each.partition("\t")[2]) for each in _entries(listed)]
        others = self._git("-C", folder, "ls-files", "-z", "--others", "--exclude-standard")
        entries += [(each.endswith("/"), each.removesuffix("/")) for each in _entries(others)]
        files: list[str] = []
        for is_folder, path in entries:
            if not is_folder:
                files.append(path)
            elif _is_repository(inner := os.path.join(folder, path)):
                files += (f"{path}/{name}" for name in self.unignored(inner))
        return files

    def ignoring_files(self, folder: str, paths: Collection[str]) -> dict[str, str]:
        """For each of the paths that is ignored, the file whose rule says so."""
        given = "".join(f"./{path}\0" for path in paths)
        asked = ("-C", folder, "check-ignore", "--no-index", "--stdin", "-z", "--verbose")
        fields = _entries(self._git(*asked, given=given)) if paths else []
        return {
            path.removeprefix("./"): os.path.join(folder, source)
            for source, rule, path in zip(fields[::4], fields[2::4], fields[3::4], strict=False)
            if not rule.startswith("!")
        }

    def setting(self, key: str) -> str:
        """Empty if it is not set."""
        return self._git("config", "--get", key).strip()

    def read_config(self, path: str) -> dict[str, str]:
        """The values of each key in one of git's settings files."""
        values: dict[str, str] = {}
        listed = self._git("config", "--file", path, "--list", "-z") if os.path.isfile(path) else ""
        for entry in _entries(listed):
            key, _, value = entry.partition("\n")
            values[key] = f"{values.get(key, '')}{value}\n"
        return values

    def _identify(self, repository: Repository) -> None:
        head = self._git("rev-parse", "--verify", "--quiet", "HEAD").split()
        oldest = self._git("rev-list", "--first-parent", "--max-parents=0", "HEAD", patience=_BRIEFLY_SECONDS)
        repository.commits = [*head, *oldest.split()]
        repository.is_shallow = os.path.exists(os.path.join(repository.stores[0], "shallow"))

    def _git(self, *arguments: str, given: str = "", patience: float = _PATIENCE_SECONDS) -> str:
        try:
            done = subprocess.run(
                ["git", *_INERT, *arguments],
                input=os.fsencode(given),
                cwd=self._workspace,
                env={**self._environ, "PATH": os.environ.get("PATH", os.defpath), "GIT_NO_LAZY_FETCH": "1"},
                capture_output=True,
                timeout=patience,
                process_group=0,  # out of reach of the user's Ctrl-C
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return os.fsdecode(done.stdout)


def _is_repository(folder: str) -> bool:
    return os.path.realpath(folder) == folder and os.path.lexists(os.path.join(folder, ".git"))


def _entries(text: str) -> list[str]:
    return text.split("\0")[:-1]
