"""What is asked of a run, and what comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from firsthand.run.marker import Marking
from firsthand.run.openings.resolving import Resolved
from firsthand_reconciler.openings import ProjectFile


@dataclass(frozen=True)
class Options:
    """From the command line and the project's settings."""

    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    require_isolation: bool = False
    marking: Marking | None = None
    opened: Resolved = field(default_factory=Resolved)
    project_file: ProjectFile | None = None
    guarded: Sequence[Path] = ()  # settings files, which the harness must not change
    no_tap: bool = False


@dataclass
class Outcome:
    """Filled in as the run goes."""

    run: str
    status: int | None = None  # the exit code, or minus the signal that ended the harness
    exchanges: int = 0
    refused: Sequence[str] = ()  # hosts that the agent's commands asked for
    refused_to_harness: Sequence[str] = ()  # those that a known harness tried by itself, as for updates
    is_delivered: bool = False  # the ledger has the whole run, closed
