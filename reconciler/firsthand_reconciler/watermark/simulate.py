"""Marks a finished trajectory, for evaluation. Nothing is executed, and each seal is said to succeed."""

from collections.abc import Iterable

from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.marker import Marker


def simulate(key: MarkKey, settings: Settings, actions: Iterable[Action]) -> list[Action]:
    marker = Marker(key, settings.owner, bits=settings.bits, layers=settings.layers)
    marked = []
    for action in actions:
        marked.append(Action(marker.rewrite(action.text), action.status))
        marker.record(marked[-1].text)
        marked += [Action(seal, "success") for seal in marker.seals()]
    return marked + [Action(seal, "success") for seal in marker.close()]
