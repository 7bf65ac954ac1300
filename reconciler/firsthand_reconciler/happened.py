"""What happened in a run, by the witnesses' word alone. Texts are whole, so that secrets in them can be masked."""

from dataclasses import asdict, dataclass
from typing import Any

from firsthand_reconciler.units import EventRef


@dataclass(frozen=True, slots=True)
class ModelUse:
    """The calls that one model answered. Input includes cached tokens, and output includes reasoning."""

    name: str
    calls: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Ran:
    """A command, and how its process ended."""

    command: str
    status: int | None  # an exit code, or minus a signal; None if it was not seen to end
    event: EventRef
    row: int | None  # of the last call that had begun by then, in the timeline

    @property
    def ending(self) -> str:
        """For a sentence."""
        return ending_of(self.status)


@dataclass(frozen=True, slots=True)
class Commit:
    """A `git commit` that succeeded."""

    ran: Ran
    message: str | None  # if its command line gave one


@dataclass(frozen=True, slots=True)
class Happened:
    """The few things that a reader asks about first."""

    task: str | None = None
    models: tuple[ModelUse, ...] = ()
    failed: tuple[Ran, ...] = ()
    commits: tuple[Commit, ...] = ()
    unnamed: tuple[Ran, ...] = ()  # they ran during a tool call that does not say what it runs
    addresses: tuple[str, ...] = ()  # that were reached without the proxy
    last_test: Ran | None = None
    changed_after_test: bool = False
    closing_message: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def ending_of(status: int | None) -> str:
    """How a process ended, for a sentence."""
    if status is None:
        return "was not seen to end"
    return f"exited with {status}" if status >= 0 else f"was killed by signal {-status}"
