"""Sorts what the model witness recorded into the conversation's exchanges and those that cannot be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from firsthand_reconciler.checks.conversation.naming import request_event
from firsthand_reconciler.result import Gap
from firsthand_reconciler.wire.types import Exchange


@dataclass
class Exchanges:
    """A run's calls to a model."""

    readable: list[Exchange] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @classmethod
    def of(cls, exchanges: Iterable[Exchange]) -> "Exchanges":
        """Leaves out the calls that carry no turn, such as for a list of models."""
        sorted_out = cls()
        for exchange in exchanges:
            if exchange.api == "unknown" or exchange.outcome == "unreadable":
                kind = "unknown_api" if exchange.api == "unknown" else "unreadable_exchange"
                message = f"An exchange was recorded but not checked: {exchange.problem}."
                sorted_out.gaps.append(Gap(kind, message, request_event(exchange)))
            if exchange.api not in ("unknown", "utility"):
                sorted_out.readable.append(exchange)
        return sorted_out
