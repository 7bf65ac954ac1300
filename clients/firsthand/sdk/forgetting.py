"""Takes an erased run's events out of this host's spools."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from firsthand.sdk import spool
from firsthand_proto.errors import FormatError
from firsthand_proto.v1.ledger_pb2 import AppendRequest


def forget(folder: Path, run: str) -> list[Path]:
    """Keeps other runs' events. Returns the files under `folder` that may still hold some of this run's."""
    for parent in {path.parent for path in folder.rglob("*.spool")}:
        for _, path, file in spool.orphans(parent):
            with suppress(FormatError, OSError):
                _remove_from(path, file, run)
    return holding(folder, run)


def holding(folder: Path, run: str) -> list[Path]:
    """The files under `folder` that may hold some of this run's events."""
    return [path for path in sorted(folder.rglob("*.spool")) if _may_hold(path, run)]


def runs_in(path: Path) -> set[str]:
    """The runs that a spool holds events of. Raises FormatError if it is damaged."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return set(map(run_of, spool.records(file)))
    return set()


def run_of(record: bytes) -> str:
    """A spooled record holds events of one run only."""
    return AppendRequest.FromString(record).batches[0].run


def _remove_from(path: Path, file: BinaryIO, run: str) -> None:
    if run in runs_in(path):
        spool.rewrite(path, (record for record in spool.records(file) if run_of(record) != run))


def _may_hold(path: Path, run: str) -> bool:
    try:
        return run in runs_in(path)
    except FormatError:
        return run.encode() in path.read_bytes()
