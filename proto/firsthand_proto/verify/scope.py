"""Which of a ledger's runs a reader may ask for, and so must be given."""

from collections.abc import Collection
from dataclasses import dataclass

from firsthand_proto.leaves import Opening
from firsthand_proto.verify.identities import Identities


@dataclass(frozen=True)
class Scope:
    """A team's runs, one writer's runs, or with neither the whole ledger. The log is always checked whole."""

    team: str | None = None
    writer: str | None = None

    def covers(self, openings: Collection[Opening], identities: Identities) -> bool:
        """Judged by the log and the signed enrolments. A run that the log never opens is everyone's concern."""
        return not openings or any(self._covers(opening, identities) for opening in openings)

    @property
    def subject(self) -> str:
        """What was checked, for the middle of a sentence."""
        if self.writer:
            return f"{self.writer}'s part of the ledger"
        return f"team {self.team}'s part of the ledger" if self.team else "the ledger"

    @property
    def sentences(self) -> tuple[str, ...]:
        """What was left out, if anything was."""
        if not (self.writer or self.team):
            return ()
        runs = f"the runs of the writer {self.writer}" if self.writer else f"the runs of team {self.team}"
        return (
            f"Scope: the whole log, and {runs}. No other run was checked.",
            "Only an auditor with no team would notice that a run is missing which a shared gateway opened.",
        )

    def _covers(self, opening: Opening, identities: Identities) -> bool:
        if self.writer:
            return self.writer in opening.writers
        return self.team in (None, identities.team(opening.opener))


WHOLE_LEDGER = Scope()
