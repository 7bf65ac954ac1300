"""The ways in which one provider's token counts can honestly be restated."""

from collections.abc import Callable, Sequence

from firsthand_reconciler.wire.accounting import Usage
from firsthand_reconciler.wire.types import Exchange

Convention = Callable[[Usage], int]

# Harnesses differ in whether input includes cached tokens, and output reasoning.
INPUT: tuple[Convention, ...] = (
    lambda usage: usage.input,
    lambda usage: usage.input + usage.cached,
    lambda usage: usage.input + usage.cached + usage.written,
    lambda usage: usage.input - usage.cached,
    lambda usage: usage.input - usage.cached - usage.written,
)
OUTPUT: tuple[Convention, ...] = (
    lambda usage: usage.output,
    lambda usage: usage.output + usage.reasoning,
    lambda usage: usage.output - usage.reasoning,
)
CACHED: tuple[Convention, ...] = (lambda usage: usage.cached, lambda usage: usage.cached + usage.written)
TOTAL: tuple[Convention, ...] = (
    lambda usage: usage.total or usage.input + usage.output,
    lambda usage: usage.input + usage.output,
    lambda usage: usage.input + usage.output + usage.reasoning,
    lambda usage: usage.input + usage.output + usage.cached + usage.written,
)


def counts(exchanges: Sequence[Exchange], conventions: Sequence[Convention]) -> set[int]:
    """Every count that one of these replies gave, also while it streamed."""
    states = {usage for exchange in exchanges for usage in exchange.accounting.usage}
    return {count(usage) for usage in states for count in conventions}


def sums(exchanges: Sequence[Exchange], conventions: Sequence[Convention]) -> list[int]:
    """The sum over these replies, by each convention."""
    final = [exchange.accounting.usage[-1] for exchange in exchanges if exchange.accounting.usage]
    return [sum(map(count, final)) for count in conventions]
