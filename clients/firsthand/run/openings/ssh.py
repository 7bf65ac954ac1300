"""Makes ssh work in the sandbox, where it has no network and `~/.ssh` is read-only.

ssh sees copies of the system's settings, which lead it to the proxy, and a copy of `known_hosts`.
"""

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from firsthand.run.openings.endpoints import Endpoint
from firsthand.run.openings.git import Remotes
from firsthand.run.sandbox import places

_SYSTEM_SETTINGS = Path("/etc/ssh/ssh_config")
_CONNECTOR = (sys.executable, "-I", "-S", str(Path(places.__file__).with_name("connector.py")))
_INCLUDE = re.compile(r"^[ \t]*include[ \t=]+(.*)", re.IGNORECASE | re.MULTILINE)
_KEY = re.compile(r"^[^\s#@]\S* ([\w@.-]{1,80} [A-Za-z0-9+/=]{1,8192})(?: .*)?$", re.MULTILINE)
_MAX_ADDED_BYTES = 1 << 16


class Ssh:
    """`folder` is a new one that lasts as long as the run. `expected` says that ssh will be used."""

    def __init__(self, folder: Path, proxy_port: int, *, expected: bool) -> None:
        self._folder = folder
        self._proxy_command = shlex.join([*_CONNECTOR, str(proxy_port)]).replace("%", "%%") + " '%h' %p"
        self._known_hosts = places.ssh_folder() / "known_hosts"
        self._known_bytes = 0
        self.replaced: dict[Path, Path] = {}
        with suppress(OSError):
            self._lead_to_proxy()
        with suppress(OSError):
            self._copy_known_hosts(expected)

    def variables(self, remotes: Remotes) -> dict[str, str]:
        """For a user whose own settings would win over the system's."""
        options = []
        if remotes.shares_connections:
            options += ["-o", "ControlPath=none"]
        if remotes.skips_system_settings:
            options += ["-o", f"ProxyCommand={self._proxy_command}", "-o", "UpdateHostKeys=no"]
        return {"GIT_SSH_COMMAND": f"{remotes.ssh_command} {shlex.join(options)}"} if options else {}

    def keep_first_keys(self, opened: Iterable[Endpoint]) -> Iterator[str]:
        """Adds to the user's `known_hosts` what the run learned of opened hosts that had no key there.

        The harness could write anything in the copy, so nothing else of it is kept. Yields the hosts.
        """
        copy = self.replaced.get(Path(os.path.realpath(self._known_hosts)))
        if (
            copy is None
            or not self._known_bytes < copy.stat().st_size <= self._known_bytes + _MAX_ADDED_BYTES
        ):
            return
        for host, port in opened:
            name = host if port == 22 else f"[{host}]:{port}"
            if _entries(name, self._known_hosts):
                continue
            if keys := _KEY.findall(_entries(name, copy)):
                _append(self._known_hosts, "".join(f"{name} {key}\n" for key in keys))
                yield name

    def _lead_to_proxy(self) -> None:
        with self._copy_with_included(_SYSTEM_SETTINGS).open("a") as settings:
            # ssh would update keys by renaming `known_hosts`, which is a mount point.
            settings.write(f"\nHost *\n  ProxyCommand {self._proxy_command}\n  UpdateHostKeys no\n")

    def _copy_with_included(self, path: Path) -> Path:
        """In a user namespace root's files seem to be nobody's, and ssh refuses to include those."""
        copy = self._copy(path)
        for patterns in _INCLUDE.findall(copy.read_text(errors="replace")):
            for pattern in patterns.split():
                for included in glob.glob(str(_SYSTEM_SETTINGS.parent / pattern.strip('"'))):
                    if Path(os.path.realpath(included)) not in self.replaced:
                        with suppress(OSError):
                            self._copy_with_included(Path(included))
        return copy

    def _copy_known_hosts(self, expected: bool) -> None:
        if expected and not self._known_hosts.exists():  # only what exists can be replaced
            self._known_hosts.parent.mkdir(mode=0o700, exist_ok=True)
            self._known_hosts.touch(mode=0o600)
        if self._known_hosts.is_file():
            self._known_bytes = self._copy(self._known_hosts).stat().st_size

    def _copy(self, path: Path) -> Path:
        copy = self._folder / str(len(self.replaced))
        shutil.copyfile(path, copy)
        copy.chmod(0o600)
        self.replaced[Path(os.path.realpath(path))] = copy
        return copy


def _entries(name: str, known_hosts: Path) -> str:
    """Its lines for this host. They may name it by a hash or a pattern."""
    ssh_keygen = shutil.which("ssh-keygen", path=os.defpath) or "ssh-keygen"
    argv = [ssh_keygen, "-q", "-F", name, "-f", str(known_hosts)]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).stdout.decode(errors="replace")


def _append(path: Path, lines: str) -> None:
    is_line_open = path.read_bytes()[-1:] not in (b"", b"\n")
    with path.open("a") as file:
        file.write("\n" + lines if is_line_open else lines)
