"""Reads the records that harnesses write. The format is told from the content, never from a file's name."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text
from firsthand_reconciler.harnesses.registry import harnesses
from firsthand_reconciler.records.record import Reader, Record
from firsthand_reconciler.records.source import SQLITE, Source
from firsthand_reconciler.records.unread import with_unread
from firsthand_reconciler.wire.compression import Decoder

MAX_FILE_BYTES = 256 << 20
MAX_RECORD_BYTES = 1 << 30
MAX_FILES = 100_000

_NO_RECORDS_IN = {
    ".git",
    ".venv",
    "node_modules",
    "__pycache__",
    "tool-output",
    "tool-outputs",
    "tool-results",
}
_OPENINGS = ("{", "[", "# aider", "TO LLM")
_SUFFIXES = (".json", ".jsonl", ".traj", ".json.zst", ".jsonl.zst")
_PACKINGS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x1f\x8b": "gzip"}


def read_path(path: str | os.PathLike[str], harness: str | None = None) -> Record:
    """Reads a record that is one file, or spread over a folder."""
    root = Path(path)
    if not root.exists():
        raise FormatError(f"{root}: there is no such file or folder")
    if not root.is_dir():
        files = {root.name: _contents(root)}
        if (journal := root.with_name(f"{root.name}-wal")).is_file():
            files[journal.name] = _contents(journal)
        return replace(read_files(files, harness, str(root)), is_one_file=True)
    files, size = {}, 0
    for file in _candidates(root):
        files[file.relative_to(root).as_posix()] = data = _contents(file)
        size += len(data)
        if size > MAX_RECORD_BYTES or len(files) > MAX_FILES:
            raise FormatError(
                f"{root} holds more than {MAX_RECORD_BYTES >> 30} GiB or {MAX_FILES:,} files;"
                " name the folder or the file of one session"
            )
    return read_files(files, harness, str(root))


def read_files(files: Mapping[str, bytes], harness: str | None = None, label: str = "") -> Record:
    """Reads a record from the contents of its files, by relative path. Other files are passed over."""
    if harness and harness not in harnesses():
        raise FormatError(f"{harness!r} is not a known harness; use one of {', '.join(harnesses())}")
    sources = [
        Source(name, _unpacked(name, data), files.get(f"{name}-wal", b""))
        for name, data in sorted(files.items())
    ]
    sources = [source for source in sources if not source.name.endswith(("-wal", "-shm"))]
    label = label or (sources[0].name if len(sources) == 1 else "the record")
    reader, recognised = _choose(sources, harness, label)
    try:
        record = with_unread(reader.read(recognised))
    except (TypeError, AttributeError, KeyError, RecursionError) as error:
        raise FormatError(
            f"{label}: a field has a type that {reader.harness} never writes ({error})"
        ) from error
    damage = dict.fromkeys(damage for source in recognised for damage in source.damage)
    return replace(record, harness=harness or record.harness, damage=tuple(damage))


def _unpacked(name: str, data: bytes) -> bytes:
    """Harnesses pack old sessions, and collectors their files."""
    packing = next((name for start, name in _PACKINGS.items() if data.startswith(start)), None)
    if packing is None:
        return data
    try:
        return Decoder(packing).feed(data)
    except FormatError as error:
        raise FormatError(f"{name} cannot be unpacked: {error}") from error


def _readers(harness: str | None) -> list[Reader]:
    """The readers to try, in order."""
    if harness:
        named = harnesses()[harness]
        lender = harnesses().get(named.description.record.format)
        reader = named.reader or (lender and lender.reader)
        if not reader:
            raise FormatError(f"{harness} has no reader, and its `format` is none that can be read")
        return [reader]
    readers = [each.reader for each in harnesses().values() if each.reader]
    return sorted(readers, key=lambda reader: reader.is_last_resort)


def _choose(sources: Sequence[Source], harness: str | None, label: str) -> tuple[Reader, list[Source]]:
    readers = _readers(harness)
    found: dict[Reader, list[Source]] = {}
    for source in sources:
        if reader := next((reader for reader in readers if reader.recognises(source)), None):
            found.setdefault(reader, []).append(source)
    if len(found) == 1:
        return found.popitem()
    if found:
        names = " and ".join(sorted(reader.harness for reader in found))
        raise FormatError(f"{label} holds records of {names}; name one file, or choose with --harness")
    if len(sources) == 1 and not sources[0].data.strip():
        raise FormatError(f"{label} is empty")
    if len(sources) == 1 and sources[0].damage and not sources[0].items:
        raise FormatError(f"{sources[0].damage[0].place}: {sources[0].damage[0].message}")
    if harness:
        raise FormatError(f"{label} holds no record of {harness}; leave out --harness to detect the format")
    raise FormatError(f"{label} holds no record in a known format ({', '.join(harnesses())})")


def _contents(path: Path) -> bytes:
    too_large = FormatError(
        f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a record's file"
    )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
    if len(data) > MAX_FILE_BYTES:
        raise too_large
    return data


def _candidates(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _NO_RECORDS_IN)
        for path in (Path(folder, name) for name in sorted(names)):
            if path.exists() and stat.S_ISREG(path.stat().st_mode) and _may_be_record(path):
                yield path


def _may_be_record(path: Path) -> bool:
    if path.name.endswith((*_SUFFIXES, "-wal")):
        return True
    with path.open("rb") as file:
        start = file.read(256)
    return start.startswith(SQLITE) or decode_text(start, "ignore").lstrip().startswith(_OPENINGS)
