"""The sandbox, as arguments to bubblewrap.

The file system is the user's own, with some places made read-only or hidden. It stays one mount, so that
a file can still be renamed from /tmp into the workspace.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.run.sandbox import places
from firsthand_proto.errors import FirsthandError

NAMESPACES = ("--unshare-pid", "--unshare-net", "--unshare-ipc", "--as-pid-1", "--cap-drop", "ALL")
_EMPTY = ("--perms", "0700", "--tmpfs")
_PINS = Path("/dev/pins")

_Mounts = dict[Path, tuple[str, ...]]


@dataclass(frozen=True)
class Sandbox:
    workspace: Path
    hidden: Sequence[Path] = ()
    writable: Sequence[Path] = ()  # exempt from what is read-only or hidden around them
    ports: Mapping[int, int] = field(default_factory=dict)  # a port inside, and where it leads
    sockets: Sequence[Path] = ()  # Unix sockets that are meant for the harness
    nests: bool = False  # the harness has a sandbox of its own
    guarded: Sequence[Path] = ()  # files that stay as they are, also inside the workspace
    replaced: Mapping[Path, Path] = field(default_factory=dict)  # a file, and what is seen in its place
    read_only: bool = False  # all of it, for a program that is only asked something

    def attempts(self) -> Iterator[list[str]]:
        """Yields bubblewrap's options. Ask for the next only if it failed to start with the last.

        It fails if a socket that it was to hide has gone. Each attempt hides those of the first that still exist,
        so there are fewer every time, however many come and go. A later socket is one made after the start.
        """
        sockets = places.unix_sockets()
        while True:
            yield self._options(set(sockets))
            left = {path: made for path, made in sockets.items() if places.socket_identity(path) == made}
            if left == sockets:
                return
            sockets = left

    def _options(self, others_sockets: set[Path]) -> list[str]:
        workspace = self.workspace.resolve()
        hidden = places.real(self.hidden)
        if workspace in hidden:
            raise FirsthandError(
                f"The workspace {workspace} is where Firsthand keeps its keys, which a harness must not see. "
                "Work in another folder, or set FIRSTHAND_HOME to one."
            )
        code = places.installed_code(workspace) | places.real(self.guarded)
        start_up = {path for path in places.start_up_files() if not path.is_relative_to(workspace)}
        mounts = self._mounts(workspace, hidden, code, start_up)
        self._mask(hidden | (others_sockets - places.real(self.sockets)), mounts)
        self._let_in(mounts)
        options = [*NAMESPACES, *self._capabilities(workspace), self._bind, "/", "/"]
        options += _pins(hidden | code | start_up)
        options += ["--dev", "/dev", "--proc", "/proc"]
        options += [] if self.read_only else ["--bind-try", "/dev/shm", "/dev/shm"]
        for folder in _folders_for_sockets(mounts):
            mounts[folder] = ("--perms", "0700", "--dir")  # GnuPG will not use one that others can read
        for path in sorted(mounts):  # a folder before what is in it
            options += [*mounts[path], str(path)]
        for path in hidden:
            options += ["--remount-ro", str(path)] if mounts.get(path) == _EMPTY else []
        return [*options, "--chdir", str(workspace)]

    @property
    def _bind(self) -> str:
        return "--ro-bind" if self.read_only else "--bind"

    def _mounts(self, workspace: Path, hidden: set[Path], code: set[Path], start_up: set[Path]) -> _Mounts:
        """What is read-only, what is emptied, and what is writable inside those."""
        read_only = _outermost(places.system_folders() | start_up) | _outermost(code)
        emptied = places.socket_folders() | {path for path in hidden if path.is_dir()}
        mounts: _Mounts = {path: ("--ro-bind", str(path)) for path in read_only | places.kept_in_run()}
        mounts |= {path: ("--dev-bind", str(path)) for path in places.accelerators()}
        mounts |= dict.fromkeys(emptied, _EMPTY)
        asked = set(map(_nearest_existing, [*self.writable, Path(tempfile.gettempdir())]))
        # A project's own files can say where a harness writes.
        never = start_up | (code - places.system_folders())
        exempt = {workspace} | {path for path in asked - read_only - emptied if not _within(path, never)}
        mounts |= {path: (self._bind, str(path)) for path in exempt if _within(path, read_only | emptied)}
        return mounts

    def _mask(self, masked: set[Path], mounts: _Mounts) -> None:
        for path in sorted(masked):
            if _is_emptied(path, mounts):
                mounts.pop(path, None)  # it is gone already, and a mount would show its name
            elif mounts.get(path) != _EMPTY:
                # bubblewrap would make a file where a socket has gone meanwhile. The first mount fails instead.
                mounts[path] = ("--ro-bind", str(path), str(path), "--ro-bind", os.devnull)

    def _let_in(self, mounts: _Mounts) -> None:
        for path in self.sockets:
            # A link to it may lie in an emptied folder too.
            real = Path(os.path.realpath(path))
            spellings = {real, Path(os.path.realpath(path.parent), path.name)}
            mounts |= {name: ("--bind-try", str(real)) for name in spellings if _is_emptied(name, mounts)}
        mounts |= {path: ("--bind", str(other)) for path, other in self.replaced.items()}

    def _capabilities(self, workspace: Path) -> list[str]:
        """Root keeps only what it cannot work without. Nobody else has any."""
        if os.geteuid() != 0:
            return []
        kept = ["CAP_SETFCAP"] if self.nests else []  # needed to be root in a nested user namespace
        if workspace.stat().st_uid != 0:  # another user's folder, as is common in a container
            kept += ["CAP_DAC_OVERRIDE", "CAP_FOWNER"]
        return [word for name in kept for word in ("--cap-add", name)]


def _pins(guarded: set[Path]) -> list[str]:
    """Keeps the folders above guarded places from being renamed, which would let a copy take their place.

    Linux will not rename a mount point, even if the mount is out of sight. These end up beneath /dev.
    """
    folders = {parent for path in guarded for parent in path.parents[:-1] if parent.parts[1] != "dev"}
    options = ["--tmpfs", "/dev", "--bind", "/", str(_PINS)]
    for folder in sorted(folders, reverse=True):
        options += ["--tmpfs", f"{_PINS}{folder}"]
    return options


def _is_emptied(path: Path, mounts: _Mounts) -> bool:
    around = next((mounts[parent] for parent in path.parents if parent in mounts), None)
    return around == _EMPTY


def _folders_for_sockets(mounts: _Mounts) -> set[Path]:
    sockets = [path for path, mount in mounts.items() if mount[0] == "--bind-try"]
    folders = {folder for path in sockets for folder in path.parents} - mounts.keys()
    return {folder for folder in folders if _is_emptied(folder, mounts)}


def _within(path: Path, folders: Iterable[Path]) -> bool:
    text = f"{path}/"  # far quicker than comparing paths
    return any(text.startswith(f"{folder}/") for folder in folders)


def _outermost(paths: set[Path]) -> set[Path]:
    return {path for path in paths if not _within(path, paths - {path})}


def _nearest_existing(path: Path) -> Path:
    """The folder in which `path` can be made, or replaced by renaming."""
    path = Path(os.path.realpath(path))
    return next(folder for folder in (path, *path.parents) if folder.is_dir())
