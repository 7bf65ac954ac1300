"""What running a program shows, and what a query needs from whoever runs programs for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Behaviour:
    """The fingerprint: whether the probe flags it, and the signature of each input of the battery."""

    flagged: bool
    answers: tuple[str, ...]

    def differences(self, other: "Behaviour") -> list[int]:
        """The places in the battery where the two answer differently."""
        pairs = zip(self.answers, other.answers, strict=False)
        return [index for index, (mine, theirs) in enumerate(pairs) if mine != theirs]


@dataclass(frozen=True)
class Observation:
    """A program's behaviour, or the reason why there is none."""

    behaviour: Behaviour | None = None
    failure: str | None = None
    prints: bool = False
    flaky: bool = False


class Lab(Protocol):
    """Runs programs against one probe, and remembers what it saw."""

    @property
    def function(self) -> str:
        """The name of the function that holds the behaviour."""

    @property
    def inputs(self) -> list[str]:
        """The battery as text. Raises FormatError if the probe file does not load."""

    @property
    def programs(self) -> int:
        """How many distinct programs have run."""

    @property
    def executions(self) -> int:
        """How many executions that took."""

    def has_run(self, code: str) -> bool:
        """Whether `observe` can answer without running anything."""

    def observe(self, code: str) -> Observation:
        """Runs the program, unless it has run already."""

    def prepare(self, codes: Iterable[str]) -> None:
        """Says that these will be observed, so that they can run in parallel."""

    def repeat(self, codes: Iterable[str], processes: int, rounds: int) -> bool:
        """Runs programs again, and says whether any has now proved flaky."""
