"""Finds the harnesses: the folders here, and packages under the entry point group `firsthand.harnesses`."""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from importlib.resources import files
from typing import TYPE_CHECKING

from firsthand_proto.errors import FormatError
from firsthand_reconciler.description.harness import Description, Outline
from firsthand_reconciler.description.table import Read, read_table

if TYPE_CHECKING:
    from firsthand_reconciler.records.record import Reader

ENTRY_POINTS = "firsthand.harnesses"
_HERE = "firsthand_reconciler.harnesses"
_DESCRIPTION = "harness.toml"


@dataclass(frozen=True)
class Harness:
    """One harness's folder."""

    package: str
    plugin: str | None = None  # the name and version of the distribution, if it is not Firsthand

    @cached_property
    def outline(self) -> Outline:
        """A launch needs this much of every harness, and the rest, which is slow to compile, of one."""
        return self._read(Outline)

    @cached_property
    def description(self) -> Description:
        """All of its `harness.toml`."""
        return self._read(Description)

    @cached_property
    def reader(self) -> "Reader | None":
        """Imported on first use, since a launch needs none."""
        if not files(self.package).joinpath("reader.py").is_file():
            return None
        reader: Reader = importlib.import_module(f"{self.package}.reader").READER
        return reader

    def _read(self, shape: type[Read]) -> Read:
        path = files(self.package).joinpath(_DESCRIPTION)
        return read_table(path.read_bytes(), shape, str(path))


@cache
def harnesses() -> Mapping[str, Harness]:
    """Every harness by name. A plug-in cannot take the name of another, which would change its verdicts."""
    found: dict[str, Harness] = {}
    for harness in (*_built_in(), *_plugged_in()):
        name = harness.outline.name
        if not name or name in found:
            raise FormatError(f"{harness.plugin} must give its harness a `name` of its own, not {name!r}")
        found[name] = harness
    return dict(sorted(found.items()))


def _built_in() -> Iterator[Harness]:
    for folder in files(_HERE).iterdir():
        if folder.joinpath(_DESCRIPTION).is_file():
            yield Harness(f"{_HERE}.{folder.name}")


def _plugged_in() -> Iterator[Harness]:
    for entry in entry_points(group=ENTRY_POINTS):
        plugin = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.name
        harness = Harness(entry.module, plugin)
        try:
            _ = harness.description  # a fault in it should show at once, and not in the middle of a run
        except (ImportError, OSError, TypeError) as error:
            raise FormatError(
                f"the harness plug-in {plugin} must name a package that holds a {_DESCRIPTION} ({error}). "
                "Mend it or uninstall it."
            ) from error
        yield harness
