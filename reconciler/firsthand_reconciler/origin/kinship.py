"""Tells which of a ledger's runs belong to a history.

One ledger may hold many histories, and they may use the same names. So a run is judged by the versions that
it commits to, and never by what it is called.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from firsthand_reconciler.origin.commitments import Account, Commitment
from firsthand_reconciler.origin.custody import commits_to, same_date
from firsthand_reconciler.origin.history import Ref, Version, digest

_NUMBERED = re.compile(r"\D*\d{1,9}")


class Kin(Enum):
    """How a run stands to a history."""

    # It holds more of this history.
    PART = auto()
    # It agrees, and holds nothing new.
    REPEAT = auto()
    # It uses the same names for other versions.
    NAMESAKE = auto()
    # It may be of this history, but cannot be merged on what it holds.
    UNCLEAR = auto()
    # Nothing that it says ties it to this history, or sets it apart.
    STRANGER = auto()


@dataclass(frozen=True)
class _Overlap:
    """What a run says of the versions that the history has already."""

    same_programs: set[str]
    conflicts: set[Ref]


class Family:
    """The archives, and the runs that are known to belong with them."""

    def __init__(self, archived: Sequence[Version], named: Iterable[Account], function: str) -> None:
        self.accounts: list[Account] = []
        self._function = function
        self._archived = {version.ref: version for version in archived}
        self._committed: dict[Ref, Commitment] = {}
        self._held = set(self._archived)
        self._mentioned = {version.parent for version in archived if version.parent}
        for account in named:
            self.admit(account)
        self._given = frozenset(self._held)
        self._began = min((account.began for account in self.accounts), default=0.0)

    @property
    def agents(self) -> set[str]:
        """The agents that have a version in the history."""
        return {ref.agent for ref in self._held}

    def shares_code_with(self, account: Account) -> bool:
        """Whether the run commits to a program that the history has, under any name."""
        ours = {commitment.sha256 for commitment in self._committed.values()}
        ours.update(digest(version.code or "") for version in self._archived.values())
        return any(commitment.sha256 in ours for commitment in account.testimony.commitments)

    def admit(self, account: Account) -> None:
        """Takes the run as a part of the history."""
        self.accounts.append(account)
        self._held |= account.held
        self._mentioned |= account.mentioned
        for commitment in account.testimony.commitments:
            self._committed.setdefault(commitment.version.ref, commitment)

    def admit_parts(self, others: Iterable[Account]) -> list[Account]:
        """Admits each run that is a part, also by way of another, and returns the rest."""
        waiting = list(others)
        while True:
            rest = []
            for account in sorted(waiting, key=self._fit):
                if self.kin(account) is Kin.PART:
                    self.admit(account)
                else:
                    rest.append(account)
            if len(rest) == len(waiting):
                return rest
            waiting = rest

    def kin(self, account: Account) -> Kin:
        """How the run stands to the history as it is now."""
        if not account.held:
            # Adoptions alone have no digest to tell whose alice they mean.
            return Kin.UNCLEAR if account.mentioned & self._held else Kin.STRANGER
        overlap = self._overlap(account)
        if overlap.conflicts:
            return self._kin_in_conflict(account, overlap)
        if not self._adds_to_history(account):
            return Kin.REPEAT
        if overlap.same_programs or self._is_linked(account) or self._continues_numbering(account):
            return Kin.PART
        return Kin.STRANGER

    def _kin_in_conflict(self, account: Account, overlap: _Overlap) -> Kin:
        # Programs are counted and not versions, since two experiments often start all agents from one program.
        mostly_agrees = len(overlap.same_programs) > len(overlap.conflicts)
        contested = [self._committed[ref] for ref in overlap.conflicts if ref in self._committed]
        if mostly_agrees and not contested:
            return Kin.PART
        if mostly_agrees and any(account.began < commitment.received for commitment in contested):
            return Kin.UNCLEAR
        fits_as_well = not overlap.conflicts & self._given and self._is_linked(account)
        return Kin.UNCLEAR if fits_as_well else Kin.NAMESAKE

    def _fit(self, account: Account) -> tuple[int, int, float]:
        """Of two runs that exclude each other, the one that sorts first is admitted."""
        overlap = self._overlap(account)
        return len(overlap.conflicts), -len(overlap.same_programs), abs(account.began - self._began)

    def _overlap(self, account: Account) -> _Overlap:
        overlap = _Overlap(set(), set())
        for commitment in account.testimony.commitments:
            ref = commitment.version.ref
            if ref in self._committed:
                known = self._committed[ref]
                same_code = known.sha256 == commitment.sha256
                date = known.version.created if known.dated else None
            elif ref in self._archived:
                same_code = commits_to(commitment, self._archived[ref].code or "")
                date = self._archived[ref].created
            else:
                continue
            redated = (
                commitment.dated and date is not None and not same_date(date, commitment.version.created)
            )
            if same_code:
                overlap.same_programs.add(commitment.sha256)
            if redated or not same_code:
                overlap.conflicts.add(ref)
        return overlap

    def _adds_to_history(self, account: Account) -> bool:
        names_more = bool(account.mentioned - self._held - self._mentioned)
        return names_more or any(map(self._is_news, account.testimony.commitments))

    def _is_news(self, commitment: Commitment) -> bool:
        known = self._committed.get(commitment.version.ref)
        if known is None:
            return True
        brings_code = known.version.code is None and commitment.version.code is not None
        brings_order = commitment.version.witnessed and not known.version.witnessed
        return brings_code or brings_order

    def _is_linked(self, account: Account) -> bool:
        """Whether one side names a version of the other, as a parent, in an adoption or in a publication."""
        return bool(account.mentioned & self._held or account.held & self._mentioned)

    def _continues_numbering(self, account: Account) -> bool:
        """Whether it has other numbers of a known agent. A new experiment would have used the same ones."""
        agents = {ref.agent for ref in self._held if _NUMBERED.fullmatch(ref.version)}
        return any(
            version.ref.agent in agents and _NUMBERED.fullmatch(version.ref.version)
            for version in account.versions_with(self._function)
        )
