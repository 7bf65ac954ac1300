"""Marks one trajectory as it is made. It decides what to run; whoever holds it runs and records that."""

from collections.abc import Mapping

from firsthand_reconciler.watermark import owner as owner_layer
from firsthand_reconciler.watermark.carriers import JOINER, canonical, insert_carrier, read_action
from firsthand_reconciler.watermark.key import DEFAULT_BITS, MarkKey, Settings
from firsthand_reconciler.watermark.profile import CRITICAL, Canonical
from firsthand_reconciler.watermark.seals import (
    Role,
    Seal,
    SealChain,
    completes_pair,
    escape_imitation,
    parse_seal,
    unescape_imitation,
)
from firsthand_reconciler.watermark.tools import action_text


def rewrite(key: MarkKey, settings: Settings, text: str, action: Canonical) -> str:
    """`text` with its carrier, if it reads a file that the key selects."""
    name = owner_layer.slot_name(action)
    if not (settings.has_owner and action.site and name and owner_layer.is_selected(key, name)):
        return text
    return insert_carrier(text, action.site, owner_layer.carrier_subtype(key, settings, name, action.kind))


class Marker:
    """Tell it every action that the record will hold, in order. An action counts whatever its outcome."""

    def __init__(self, key: MarkKey, owner: int, *, bits: int = DEFAULT_BITS, layers: str = "both") -> None:
        self._key = key
        self._settings = Settings(owner, bits, layers)
        self._chain = SealChain(key)
        self._names_read: set[str | None] = set()
        self._after_critical = False
        self._seal_due = False
        self._closed = False

    def rewrite(self, command: str) -> str:
        """The shell command to run, and to record, in place of the one that the agent proposed."""
        action = canonical(command)
        if action.carried or owner_layer.slot_name(action) in self._names_read:
            return escape_imitation(command)
        return rewrite(self._key, self._settings, escape_imitation(command), action)

    def carrier(self, tool: str, arguments: Mapping[str, object]) -> str | None:
        """For any other tool: a shell command to run first, and to record as its argument `preceded_by`."""
        proposed = action_text(tool, arguments)
        text = self.rewrite(proposed)
        return text.removesuffix(JOINER + proposed) if text.endswith(JOINER + proposed) else None

    def record(self, command: str) -> None:
        """Counts a shell command as it stands in the record. Seals count too, when resuming a session."""
        if seal := parse_seal(command):
            self._consume(seal)
        else:
            self._count(canonical(command))

    def record_call(self, tool: str, arguments: str | Mapping[str, object]) -> None:
        """`record`, for a call of any tool."""
        self.record(action_text(tool, arguments))

    @staticmethod
    def proposed(command: str) -> str:
        """Undoes `rewrite`."""
        return unescape_imitation(read_action(command)[0])

    def seals(self) -> list[str]:
        """The shell commands to run and record now. Ask after each action, or after each turn."""
        if not (self._seal_due and self._settings.has_seals):
            return []
        ordinary = self._make(Role.ORDINARY)
        made = [ordinary, self._make(Role.GROUP)] if completes_pair(ordinary) else [ordinary]
        return [seal.command for seal in made]

    def close(self) -> list[str]:
        """The last commands to run and record, however the agent stopped. It may go on and close again."""
        if self._closed or not self._settings.has_seals:
            return []
        return [*self.seals(), self._make(Role.TERMINAL).command]

    def _count(self, action: Canonical) -> None:
        critical = action.kind in CRITICAL
        self._chain.add(action)
        self._names_read.add(owner_layer.slot_name(action))
        self._seal_due |= critical and not self._after_critical
        self._after_critical, self._closed = critical, False

    def _make(self, role: Role) -> Seal:
        seal = self._chain.expected(role)
        self._consume(seal)
        return seal

    def _consume(self, seal: Seal) -> None:
        self._chain.consume(seal)
        self._seal_due, self._closed = False, seal.role is Role.TERMINAL
