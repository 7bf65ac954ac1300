"""The places on this machine that a sandboxed harness must not change or connect to."""

import contextlib
import importlib.util
import os
import pwd
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_PACKAGES = ("firsthand", "firsthand_ledger", "firsthand_proto", "firsthand_reconciler")
_SYSTEM = ("usr", "etc", "boot", "bin", "sbin", "lib", "lib32", "lib64", "sys", "var/spool")
_ZSH = (".zshrc", ".zshenv", ".zprofile", ".zlogin")
_FOR_SHELLS = (
    *(".bashrc", ".bash_aliases", ".bash_profile", ".bash_login", ".bash_logout", ".profile"),
    *_ZSH,
    ".config/fish",
)
_FOR_LOGINS = (".ssh", ".config/systemd", ".config/autostart")
# Folders of /run that hold files and programs, where the rest holds services' sockets.
_RUN_FILES = ("media", "mount", "secrets", "current-system", "opengl-driver", "wrappers")


def real(paths: Iterable[str | Path]) -> set[Path]:
    """Those that exist, with links resolved."""
    return {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}


def system_folders() -> set[Path]:
    return real(Path("/", name) for name in _SYSTEM)


def start_up_names() -> list[Path]:
    """Files that would run the harness's words later, outside the sandbox. They need not exist."""
    for_logins = [Path(os.path.expanduser(f"~/{name}")) for name in _FOR_LOGINS]
    return [*shell_start_up_names(), *for_logins, ssh_folder()]


def shell_start_up_names() -> list[Path]:
    """Those that a shell reads."""
    names = [Path(os.path.expanduser(f"~/{name}")) for name in _FOR_SHELLS]
    if zsh := os.environ.get("ZDOTDIR"):
        names += [Path(zsh, name) for name in _ZSH]
    if config := os.environ.get("XDG_CONFIG_HOME"):
        names.append(Path(config, "fish"))
    return names


def start_up_files() -> set[Path]:
    return real(start_up_names())


def ssh_folder() -> Path:
    """ssh goes by the user database, and not by $HOME."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir, ".ssh")
    except KeyError:
        return Path(os.path.expanduser("~/.ssh"))


def installed_code(workspace: Path) -> set[Path]:
    """Firsthand, its interpreter and its libraries, but no folder so wide as to hold the user's work."""
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    packages = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    programs = filter(None, map(shutil.which, ("firsthand", "strace", "bwrap")))
    libraries = [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    interpreter = [sys.prefix, sys.base_prefix, os.path.dirname(sys.executable), os.path.dirname(os.__file__)]
    work = real([workspace, os.path.expanduser("~"), "/tmp"])
    code = real([*packages, *programs, *libraries, *interpreter])
    return {path for path in code if not any(folder.is_relative_to(path) for folder in work)}


def kept_in_run() -> set[Path]:
    """What stays visible of /run, which is otherwise replaced by an empty folder."""
    on_path = [entry for entry in os.get_exec_path() if entry.startswith("/run/")]
    return {Path(path) for path in (*on_path, *(f"/run/{n}" for n in _RUN_FILES)) if os.path.isdir(path)}


def socket_folders() -> set[Path]:
    """Folders that exist only for sockets. Replacing them also hides the sockets that come later."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    in_run = {Path(runtime)} if runtime.startswith("/run/") else set()
    return real(["/run", "/tmp/.X11-unix", *_session_folders()]) | in_run


def _session_folders() -> Iterator[Path]:
    """Made as their programs would make them, since only what exists can be replaced.

    Whoever reaches a tmux server can have it run commands, outside the sandbox and the trace. Claude Code's
    sessions take messages at a socket named by process id, and that id is the same in every sandbox.
    """
    parents = filter(None, (os.environ.get("TMUX_TMPDIR"), "/tmp"))
    for folder in (*(Path(parent, f"tmux-{os.getuid()}") for parent in parents), Path("/tmp/cc-socks")):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700)
        yield folder


def unix_sockets() -> dict[Path, tuple[int, int]]:
    """Each socket file that can be found, and its identity. A network namespace keeps no process from these."""
    named = [os.environ.get(name, "").removeprefix("unix://") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST")]
    paths = real({*named, *_bound_paths(), *map(str, Path("/tmp").glob(".s.PGSQL.*"))})
    return {path: identity for path in paths if (identity := socket_identity(path))}


def socket_identity(path: Path) -> tuple[int, int] | None:
    """What tells a socket file from a later one of the same name. None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_mtime_ns) if stat.S_ISSOCK(status.st_mode) else None


def _bound_paths() -> Iterator[str]:
    # The table is one network namespace's, and Firsthand may be in another than the machine's services.
    for table in ("/proc/net/unix", "/proc/1/net/unix"):
        with contextlib.suppress(OSError):
            for line in Path(table).read_bytes().split(b"\n"):
                fields = line.split(None, 7)
                if len(fields) == 8 and fields[7].startswith(b"/"):
                    yield os.fsdecode(fields[7])


def accelerators() -> set[Path]:
    return {path for name in ("nvidia*", "dri", "kfd", "dxg") for path in Path("/dev").glob(name)}
