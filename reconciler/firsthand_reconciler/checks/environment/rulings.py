"""What can be said about one change that no owner made."""

from dataclasses import dataclass

from firsthand_reconciler.checks.environment.trace import Effect
from firsthand_reconciler.units import Rule


@dataclass(frozen=True, slots=True)
class Touch:
    """An effect on one path. A rename is two of them."""

    effect: Effect
    path: str

    @property
    def verb(self) -> str:
        """For a sentence."""
        if self.effect.action == "chmod":
            return f"set the permissions {self.effect.permissions or 0:o} on"
        if self.effect.removes(self.path):
            return "moved" if self.effect.source else "deleted"
        return "wrote"


@dataclass(frozen=True, slots=True)
class Excused:
    """It is listed. With `shown`, it is listed in full."""

    rule: Rule
    shown: str = ""


@dataclass(frozen=True, slots=True)
class Unexplained:
    """It conflicts with nothing, and nothing describes it."""

    detail: str = ""  # what was changed in the file
    lines: tuple[str, ...] = ()  # that describe it, where it is not simply state


@dataclass(frozen=True, slots=True)
class Accused:
    """It is a change that the record should have held."""

    detail: str = ""


Ruling = Excused | Unexplained | Accused
