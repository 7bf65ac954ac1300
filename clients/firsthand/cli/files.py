"""The files that commands write: checked before the work, never an input, and closed to other users."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import click

from firsthand.home import Home
from firsthand_ledger.files import write_private

_FILE_VARIABLES = ("FIRSTHAND_TRUST", "FIRSTHAND_TLS_CA", "FIRSTHAND_TLS_CERT", "FIRSTHAND_TLS_KEY")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | str | None] = ()) -> None:
    """Raises a usage error unless each output, given by its option's name, can be written without loss.

    An input is a file or a folder; one that does not exist is passed over. This host's keys, credentials,
    trust file and ledger always count as inputs.
    """
    protected = [Path(each) for each in (*inputs, *_own_state()) if each and os.path.exists(each)]
    taken: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None or _is_stream(path):
            continue
        _check_writable(option, path)
        if (other := taken.setdefault(os.path.realpath(path), option)) != option:
            raise click.UsageError(f"{other} and {option} name the same file. Give each its own.")
        for source in protected if path.exists() else ():
            if _is_part_of(path, source):
                what = f"a file in {source}" if source.is_dir() else source
                raise click.UsageError(
                    f"{option} would overwrite {what}, which is an input. Name another file."
                )


def write_output(path: Path, data: bytes) -> None:
    """The file appears whole or not at all, and only its owner can read it, whatever was there before."""
    if _is_stream(path):
        path.write_bytes(data)
    else:
        write_private(Path(os.path.realpath(path)), data)


def _own_state() -> Iterator[Path | str]:
    home = Home.find()
    yield home.credentials
    yield from (folder for folder in home.root.glob("*") if folder.is_dir())
    yield from (os.path.expanduser(os.environ.get(name, "")) for name in _FILE_VARIABLES)


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _check_writable(option: str, path: Path) -> None:
    real = Path(os.path.realpath(path))
    folder = next(parent for parent in (*real.parents, real) if os.path.lexists(parent))
    if real.is_symlink() or (real.exists() and not real.is_file()):
        raise click.UsageError(f"{option} needs a file's name, and {path} is not a file.")
    if not folder.is_dir():
        raise click.UsageError(f"{option} cannot be written, since {folder} is not a folder.")
    for place in (folder, real) if real.exists() else (folder,):
        if not os.access(place, os.W_OK):
            raise click.UsageError(f"{option} cannot be written, since you may not write to {place}.")


def _is_part_of(output: Path, source: Path) -> bool:
    if not source.is_dir():
        return output.samefile(source)
    real = output.resolve()
    if real.suffix == ".html" and real.stat().st_nlink == 1:
        return False  # nothing reads pages, so this is an earlier report that lies beside its inputs
    return real.is_relative_to(source.resolve()) or any(_links_to(real, source))


def _links_to(output: Path, folder: Path) -> Iterator[bool]:
    """A folder's file may be a link to the output, hard or symbolic, or lie in a folder that it links to."""
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in files):
            yield os.path.exists(path) and output.samefile(path)
        for path in (Path(parent, name) for name in folders):
            yield path.is_symlink() and output.is_relative_to(os.path.realpath(path))
