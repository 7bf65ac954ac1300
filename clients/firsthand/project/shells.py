"""The one line in each shell's start-up file that brings in the shims."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from firsthand.home import Home
from firsthand.project import shims
from firsthand_ledger.files import write_private
from firsthand_proto.payloads import from_json, to_json

_MARK = b"# added by `firsthand enable`"
_BASH_LOGIN = (".bash_profile", ".bash_login", ".profile")  # bash reads the first that exists


class _Change(msgspec.Struct):
    """What has to be undone for one file, besides taking the line out."""

    path: str
    made: list[str]  # the file and its folders, if they were not there
    ended_last_line: bool


def hook(home: Home, environ: Mapping[str, str]) -> Iterator[tuple[Path, OSError | None]]:
    """Yields each file, with the reason if it could not be changed."""
    changes: list[_Change] = []
    for path in _start_up_files(environ):
        try:
            earlier = path.read_bytes() if path.exists() else b""
            made = [str(each) for each in (path, *path.parents) if not os.path.lexists(each)]
            changes.append(_Change(str(path), made, ended_last_line=earlier[-1:] not in (b"", b"\n")))
            write_private(_journal(home), to_json({"changes": msgspec.to_builtins(changes)}))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write((b"\n" if changes[-1].ended_last_line else b"") + line_for(path, home) + b"\n")
        except OSError as error:
            yield path, error
        else:
            yield path, None


def unhook(home: Home, environ: Mapping[str, str]) -> list[Path]:
    """Leaves each file as it was, but for what the user has changed since. Returns the files."""
    changes = {str(path): _Change(str(path), [], False) for path in _start_up_files(environ)}
    with suppress(FileNotFoundError):
        noted = msgspec.convert(from_json(_journal(home).read_bytes())["changes"], list[_Change])
        changes |= {change.path: change for change in noted}
    return [Path(change.path) for change in changes.values() if _undo(change)]


def line_for(path: Path, home: Home) -> bytes:
    """Inside the sandbox the script is hidden, and the line does nothing."""
    is_fish = path.suffix == ".fish"
    script = shlex.quote(str(shims.folder(home) / ("env.fish" if is_fish else "env.sh")))
    line = (
        f"if test -r {script}; source {script}; end"
        if is_fish
        else f"if [ -r {script} ]; then . {script}; fi"
    )
    return os.fsencode(line) + b"  " + _MARK


def _journal(home: Home) -> Path:
    return shims.folder(home) / "changed.json"


def _start_up_files(environ: Mapping[str, str]) -> Iterator[Path]:
    """Those of the user's shell, and of any other that is set up."""
    home, shell = Path(environ.get("HOME") or Path.home()), os.path.basename(environ.get("SHELL", ""))
    zsh = Path(environ.get("ZDOTDIR") or home, ".zshrc")
    fish = Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "fish")
    if shell not in ("zsh", "fish") or (home / ".bashrc").exists():
        yield home / ".bashrc"
        yield next((home / name for name in _BASH_LOGIN if (home / name).exists()), home / ".profile")
    if shell == "zsh" or zsh.exists():
        yield zsh
    if shell == "fish" or (fish / "config.fish").exists():
        yield fish / "config.fish"


def _undo(change: _Change) -> bool:
    path = Path(change.path)
    lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
    kept = [line for line in lines if not line.rstrip().endswith(_MARK)]
    if kept == lines:
        return False
    content = b"".join(kept)
    if change.ended_last_line and lines[-1].rstrip().endswith(_MARK):
        content = content.removesuffix(b"\n")
    if change.made and not content:
        path.unlink()
        with suppress(OSError):  # others have put something there
            for folder in change.made[1:]:
                os.rmdir(folder)
    else:
        _shorten(path, content)
    return True


def _shorten(path: Path, content: bytes) -> None:
    """In place, so that links, owner and mode stay, and so that no room on the disk is needed."""
    with path.open("r+b") as file:
        file.write(content)
        file.truncate()
