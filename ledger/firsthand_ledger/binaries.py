"""The machine's own PostgreSQL programs: finding them, and running them as someone they accept."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from firsthand_proto.errors import FirsthandError

OLDEST_POSTGRES = 15
NOBODY = 65534

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/lib64/pgsql/postgresql-*/bin",  # where Fedora keeps the previous version
    "/opt/pgsql-*/bin",  # and Arch
    "/usr/libexec/postgresql*",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
# PostgreSQL refuses to run as root. In a user namespace root's files are its own, and nothing is loosened.
_AS_MAPPED_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
# Containers often forbid namespaces. The capability lets `nobody` reach a folder under root's home.
AS_NOBODY = [
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]


def find_binaries(major: int | None = None) -> Path:
    """The newest PostgreSQL here, or the version that an existing cluster needs."""
    chosen = os.environ.get("FIRSTHAND_POSTGRES_BIN")
    found = versions_in([chosen] if chosen else usual_places())
    newest = max([OLDEST_POSTGRES, *found])
    if (wanted := major or newest) in found:
        return found[wanted]
    if major and newest > major:
        raise FirsthandError(
            f"PostgreSQL {major} made the embedded ledger, and this machine now has {newest}. "
            "Nothing is lost: run `firsthand upgrade` to move the ledger."
        )
    need = f"{major}, which made it" if major else f"{OLDEST_POSTGRES} or later"
    raise FirsthandError(
        f"the embedded ledger needs PostgreSQL {need}. Install it (`apt install postgresql`, "
        f"`brew install postgresql@{major or 17}`), or set FIRSTHAND_POSTGRES_BIN to the folder that holds initdb."
    )


def usual_places() -> list[str]:
    """PATH, and the folders that packages of PostgreSQL use."""
    return [*os.get_exec_path(), *(place for pattern in _USUAL_PLACES for place in glob.glob(pattern))]


def versions_in(places: Iterable[str | Path]) -> dict[int, Path]:
    """The first folder that holds a working server of each major version."""
    found: dict[int, Path] = {}
    for place in places:
        folder = Path(place, "pg_ctl").resolve().parent
        if major := _major_version(folder):
            found.setdefault(major, folder)
    return found


def plain_environment() -> dict[str, str]:
    """For PostgreSQL's programs, which would otherwise obey the user's PG* variables."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


@cache
def unprivileged() -> list[str]:
    """What to put before a server's command so that it does not run as root."""
    if os.geteuid() != 0:
        return []
    for wrapper in (_AS_MAPPED_USER, AS_NOBODY):
        if not shutil.which(wrapper[0]):
            continue
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode == 0:
            return wrapper
    raise FirsthandError(
        "PostgreSQL cannot run as root, and neither unshare nor setpriv (util-linux) works here. "
        "Run Firsthand as an ordinary user."
    )


@cache
def _major_version(folder: Path) -> int | None:
    if not all(os.access(folder / program, os.X_OK) for program in ("pg_ctl", "initdb", "postgres")):
        return None
    said = subprocess.run([folder / "pg_ctl", "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\) (\d+)", said)
    return int(version[1]) if version else None
