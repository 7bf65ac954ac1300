"""Replays a trajectory's seals, and names the segment, pair or suffix that no longer fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from firsthand_reconciler.watermark.actions import Action, Status
from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.seals import Role, Seal, SealChain, completes_pair

Region = Literal["segment", "pair", "suffix", "trajectory", "action"]
_REGIONS: dict[Role, Region] = {Role.ORDINARY: "segment", Role.GROUP: "pair", Role.TERMINAL: "suffix"}
_NO_MARK = "no mark was found: it was never marked, or all its marks were removed"
_NO_SEALS = "it has marked reads but no seals: it was marked without them, or they were removed"


@dataclass(frozen=True)
class Alarm:
    """`first` and `last` count the trajectory's actions from 1, and both belong to the region."""

    region: Region
    kind: str
    first: int
    last: int
    message: str


def replay(key: MarkKey, actions: Sequence[Action]) -> list[Alarm]:
    if not any(action.seal for action in actions):
        message = _NO_SEALS if any(action.canonical.carried for action in actions) else _NO_MARK
        return [Alarm("trajectory", "unsealed", 1, max(len(actions), 1), message)]
    state = _Replay(key)
    for position, action in enumerate(actions, 1):
        state.step(position, action)
    state.finish(len(actions))
    return state.alarms


class _Replay:
    def __init__(self, key: MarkKey) -> None:
        self.alarms: list[Alarm] = []
        self._chain = SealChain(key)
        self._starts = [1, 1, 1]  # of the last two closed segments, and of the open one
        self._group_due = False
        self._closed_at = 0

    def step(self, position: int, action: Action) -> None:
        seal = action.seal
        is_group = seal is not None and seal.role is Role.GROUP
        if self._group_due and not is_group:
            self._missing(Role.GROUP, position)
        if seal is None:
            self._chain.add(action.canonical)
        elif is_group and not self._group_due:
            self._alarm(Role.GROUP, "unexpected", position, f"group seal {seal.ordinal} follows no pair")
        else:
            self._check(seal, action.status, position)
        self._group_due = seal is not None and completes_pair(seal)

    def finish(self, length: int) -> None:
        if self._group_due:
            self._missing(Role.GROUP, length)
        if not self._closed_at:
            self._missing(Role.TERMINAL, length)
        elif self._closed_at < length:
            message = "no terminal seal covers the actions after the last one"
            self.alarms.append(Alarm("suffix", "trailing", self._closed_at + 1, length, message))

    def _check(self, seal: Seal, status: Status, position: int) -> None:
        expected, name = self._chain.expected(seal.role), f"{seal.role} seal {seal.ordinal}"
        if seal.ordinal != expected.ordinal:
            message = f"{name} stands where number {expected.ordinal} should: a seal was removed or added"
            self._alarm(seal.role, "out_of_sequence", position, message)
        elif seal != expected:
            also = " or the seals before it" if seal.role is Role.TERMINAL else ""
            self._alarm(seal.role, "mismatch", position, f"{name} does not fit these actions{also}")
        elif status != "success":
            self._alarm(seal.role, "failed", position, f"{name} fits, but its status is {status}")
        self._chain.consume(seal)
        if seal.role is Role.ORDINARY:
            self._starts = [*self._starts[1:], position + 1]
        elif seal.role is Role.TERMINAL:
            self._closed_at = position

    def _missing(self, role: Role, position: int) -> None:
        self._alarm(role, "missing", position, f"{role} seal {self._chain.expected(role).ordinal} is missing")

    def _alarm(self, role: Role, kind: str, position: int, message: str) -> None:
        first = self._starts[0 if role is Role.GROUP else 2]
        self.alarms.append(Alarm(_REGIONS[role], kind, min(first, position), position, message))
