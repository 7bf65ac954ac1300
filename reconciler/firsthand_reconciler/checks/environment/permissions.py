"""Tells a change of permissions from giving a file the ones that it had."""

import stat
from collections.abc import Container

from firsthand_reconciler.checks.environment.histories import Histories
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.rulings import Touch
from firsthand_reconciler.checks.environment.trace import Trace

_RAISING_PRIVILEGE = stat.S_ISUID | stat.S_ISGID
_NOTABLE = _RAISING_PRIVILEGE | stat.S_IXUSR | stat.S_IWOTH


class Permissions:
    """What a file's permissions should be is what they were at the start, or what an owner made them."""

    def __init__(self, trace: Trace, histories: Histories, owners: Container[Program]) -> None:
        self._trace, self._histories, self._owners = trace, histories, owners

    def are_as_they_were(self, touch: Touch) -> bool:
        """For a chmod."""
        return touch.effect.permissions == self._known(touch)

    def raise_privilege(self, touch: Touch) -> bool:
        """Whether it made a file run as its owner or group. On a folder, the group's bit is harmless."""
        gained = (touch.effect.permissions or 0) & ~(self._known(touch) or 0)
        return bool(gained & (_RAISING_PRIVILEGE if touch.path in self._trace.changes else stat.S_ISUID))

    def are_changed(self, touch: Touch) -> bool:
        """Whether it changed more than an editor does that saves a file by replacing it."""
        known, given = self._known(touch), touch.effect.permissions
        if known is None or given is None:
            return False
        return given != known if touch.effect.action == "chmod" else bool(given & ~known & _NOTABLE)

    def _known(self, touch: Touch) -> int | None:
        change = self._trace.changes.get(touch.path)
        known = change.of.permissions_before if change else None
        for effect in self._histories.of[touch.path]:
            # A write's permissions are read a moment later, so an owner's chmod just after it counts too.
            is_seen = effect.at_us <= touch.effect.at_us + max(touch.effect.settled_us, 0)
            if is_seen and effect.program in self._owners:
                known = effect.permissions
        return known
