"""Makes typing a harness's name start it through Firsthand, and undoes that.

The shims are in Firsthand's home, which the sandbox hides. So an agent cannot change them, and a harness that
it starts is the real one, inside its own run.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from firsthand.home import Home
from firsthand_ledger.files import write_private
from firsthand_reconciler.description.launching import Program
from firsthand_reconciler.harnesses.registry import harnesses

_HELP = ("--help", "-h")

_SHIM = """\
#!/bin/sh
if [ ! -x {python} ]; then
    echo "firsthand: its Python is gone. Install Firsthand again, or delete the folder" {folder} >&2
    exit 2
fi
exec {python} -P -m firsthand shim {home} {name} "$@"
"""
# A function wins over whatever is put first on PATH later, as version managers and virtual environments do.
_FOR_SH = """\
case ":$PATH:" in :{bin}:*) ;; *) export PATH={bin}:"$PATH" ;; esac
if [ -n "${{BASH_VERSION-}}${{ZSH_VERSION-}}" ]; then
{functions}
fi
"""
_SH_FUNCTION = 'function {name} {{ if [ -x {shim} ]; then {shim} "$@"; else command {name} "$@"; fi; }}'
_FISH_FUNCTION = "function {name}; if test -x {shim}; {shim} $argv; else; command {name} $argv; end; end"


def folder(home: Home) -> Path:
    """All that `install` writes."""
    return home.root / "shims"


def programs() -> dict[str, Program]:
    """Each known harness's program, by the command that users type."""
    described = filter(None, (harness.outline.program for harness in harnesses().values()))
    return {name: each for each in described for name in each.commands if re.fullmatch(r"\w[\w.-]*", name)}


def install(home: Home, environ: Mapping[str, str]) -> list[str]:
    """Returns the commands that are installed now. Only they go on PATH, where they would seem to exist."""
    remove(home)
    place, quote = folder(home), shlex.quote
    installed = [name for name in programs() if real_program(name, environ)]
    for name in programs():
        text = _SHIM.format(
            python=quote(sys.executable), folder=quote(str(place)), home=quote(str(home.root)), name=name
        )
        for part in ("all", "bin") if name in installed else ("all",):
            write_private(place / part / name, text.encode())
            (place / part / name).chmod(0o700)
    shims = {name: quote(str(place / "all" / name)) for name in programs()}
    on_path = quote(str(place / "bin"))
    for_sh = [f"    eval {quote(_SH_FUNCTION.format(name=name, shim=shim))}" for name, shim in shims.items()]
    write_private(place / "env.sh", _FOR_SH.format(bin=on_path, functions="\n".join(for_sh)).encode())
    for_fish = [_FISH_FUNCTION.format(name=name, shim=shim) for name, shim in shims.items()]
    write_private(place / "env.fish", "\n".join([f"set -gx PATH {on_path} $PATH", *for_fish, ""]).encode())
    return installed


def remove(home: Home) -> None:
    """A shell that is still open then starts the real programs."""
    if folder(home).exists():
        shutil.rmtree(folder(home))
        with suppress(OSError):  # it holds more than shims
            home.root.rmdir()


def real_program(name: str, environ: Mapping[str, str]) -> str | None:
    """What that command would start without the shims."""
    return shutil.which(name, path=without_shims(environ).get("PATH"))


def without_shims(environ: Mapping[str, str]) -> dict[str, str]:
    """The same variables, with no folder of shims on PATH, whichever home it is in."""
    if "PATH" not in environ:
        return dict(environ)
    return {**environ, "PATH": os.pathsep.join(_other_entries(environ["PATH"]))}


def starts_an_agent(name: str, arguments: Sequence[str]) -> bool:
    """In doubt it does: `--help` after another option may be that option's value."""
    if not arguments:
        return True
    *before, last = arguments
    first = arguments[0]
    ends_with_help = last in _HELP and not any(word.startswith("-") for word in before)
    if first in _HELP or ends_with_help:
        return False
    if first.startswith("-") and before:
        return True
    no_run = programs()[name].no_run if name in programs() else ()
    return first not in ("--version", *no_run)


def _other_entries(path: str) -> Iterator[str]:
    for entry in path.split(os.pathsep):
        is_named_like_ours = Path(entry).parts[-2:] == ("shims", "bin")
        is_ours = is_named_like_ours and os.path.isfile(Path(entry).with_name("env.sh"))
        if not is_ours:
            yield entry
