"""Anchors in a git repository: one commit a checkpoint, on a branch of their own.

The work is done in a scratch repository and pushed, so nobody's work tree or index is touched.
"""

import io
import os
import re
import shutil
import subprocess
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

from firsthand_ledger.anchors.target import Log, largest, origin_hash, size_of, tidy_note
from firsthand_proto.errors import UnreachableError
from firsthand_proto.note import MAX_NOTE_BYTES, parse_checkpoint

PREFIX = "git+"
BRANCH = "refs/heads/firsthand-anchors"

_TIMEOUT_SECONDS = 120
_PUSH_ATTEMPTS = 5
_REMOTE = re.compile(r"[^/]+:")  # git's own rule: a colon before any slash
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=http://)[^/\s]*@|(?<=https://)[^/\s]*@")
# Set inside a hook, where they would point every command at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_IDENTITY = {
    f"GIT_{role}_{part}": "firsthand" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


class GitRepository:
    def __init__(self, location: str, *, may_create: bool = True) -> None:
        location = location.removeprefix(PREFIX)
        self._is_local = not _REMOTE.match(location)
        self._location = os.path.abspath(os.path.expanduser(location)) if self._is_local else location
        self._may_create = may_create

    @property
    def name(self) -> str:
        return PREFIX + _CREDENTIALS.sub("", self._location)

    def read(self, origin: str) -> list[bytes]:
        """Every checkpoint in the branch's history, so a later commit cannot hide an earlier one."""
        return self._history(self._fetch(), origin)

    def publish(self, log: Log) -> bytes:
        path = Path(self._location)
        if self._is_local and self._may_create and not (path.exists() and any(path.iterdir())):
            self._git("init", "--quiet", "--bare", self._location)
            self._git("--git-dir", self._location, "symbolic-ref", "HEAD", BRANCH)
        tip = self._fetch()
        for _ in range(_PUSH_ATTEMPTS):
            held = largest(self._history(tip, log.origin))
            note = log.latest_extending(held)
            if held and parse_checkpoint(held[0]) == parse_checkpoint(note):
                return note
            try:
                self._git(
                    "push", "--quiet", "--", self._location, f"{self._commit(tip, log.origin, note)}:{BRANCH}"
                )
            except UnreachableError:
                before, tip = tip, self._fetch()
                if tip == before:
                    raise
            else:
                return note
        raise UnreachableError(f"{self.name}: others pushed first {_PUSH_ATTEMPTS} times in a row")

    def _fetch(self) -> str | None:
        """The branch's newest commit, if it has one."""
        # With a pattern, a branch that does not exist is no error.
        self._git("fetch", "--quiet", "--no-tags", "--prune", "--", self._location, f"+{BRANCH}*:{BRANCH}*")
        return self._git("for-each-ref", "--format=%(objectname)", BRANCH).decode().strip() or None

    def _history(self, tip: str | None, origin: str) -> list[bytes]:
        if tip is None:
            return []
        options = ["--format=", "--raw", "--root", "--no-abbrev", "--full-history", "-m", "--diff-filter=AM"]
        changes = self._git("log", *options, "--no-show-signature", "--reverse", tip, "--", _path(origin))
        blobs = dict.fromkeys(line.split()[3] for line in changes.splitlines() if line.startswith(b":"))
        listing = b"".join(blob + b"\n" for blob in blobs)
        sizes = list(map(int, self._git("cat-file", "--batch-check=%(objectsize)", stdin=listing).split()))
        if max(sizes, default=0) > MAX_NOTE_BYTES:
            raise UnreachableError(f"{self.name} holds a checkpoint of more than {MAX_NOTE_BYTES} bytes")
        contents = io.BytesIO(self._git("cat-file", "--batch=", stdin=listing))
        # Each comes between two newlines.
        return [tidy_note(contents.read(size + 2)[1:-1], f"a file in {self.name}") for size in sizes]

    def _commit(self, tip: str | None, origin: str, note: bytes) -> str:
        blob = self._git("hash-object", "-w", "--stdin", stdin=note).decode().strip()
        self._git("read-tree", tip or "--empty")
        self._git("update-index", "--add", "--cacheinfo", f"100644,{blob},{_path(origin)}")
        tree = self._git("write-tree").decode().strip()
        message = f"Anchor {origin} at {size_of(note)} leaves\n".encode()
        return self._git("commit-tree", *(["-p", tip] if tip else []), tree, stdin=message).decode().strip()

    @cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="firsthand-anchor-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._run(folder, ("init", "--quiet", "--bare", "--template=", "."), b"")
        return folder

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._run(self._scratch, arguments, stdin)

    def _run(self, folder: str, arguments: tuple[str, ...], stdin: bytes) -> bytes:
        inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        own = {} if arguments[0] == "init" else {"GIT_DIR": folder}
        try:
            done = subprocess.run(
                ["git", "-c", "gc.autoDetach=false", "-c", "http.followRedirects=false", *arguments],
                cwd=folder,
                env={**_IDENTITY, **inherited, **own, "GIT_TERMINAL_PROMPT": "0"},
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise UnreachableError(f"{self.name} needs git, which is not installed") from None
        except subprocess.TimeoutExpired:
            raise UnreachableError(f"{self.name} did not answer within {_TIMEOUT_SECONDS} s") from None
        if done.returncode:
            cause = " ".join(_CREDENTIALS.sub("", done.stderr.decode(errors="replace")).split())
            raise UnreachableError(f"{self.name}: git {arguments[0]} failed: {cause[:300]}")
        return done.stdout


def _path(origin: str) -> str:
    return f"{origin_hash(origin)}/checkpoint"
