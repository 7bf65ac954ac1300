"""An exchange's token counts, in one convention for every API."""

from typing import NamedTuple

from firsthand_reconciler.wire.types import Exchange

_CACHE_APART = ("anthropic-messages", "bedrock-converse")
_REASONING_APART = ("gemini",)


class Tokens(NamedTuple):
    input: int  # with those that were read from the cache or written to it
    output: int  # with reasoning


def tokens_of(exchange: Exchange) -> Tokens:
    """Zero where the reply gave no count."""
    if not exchange.accounting.usage:
        return Tokens(0, 0)
    usage = exchange.accounting.usage[-1]
    cache = usage.cached + usage.written if exchange.api in _CACHE_APART else 0
    reasoning = usage.reasoning if exchange.api in _REASONING_APART else 0
    return Tokens(usage.input + cache, usage.output + reasoning)


def model_of(exchange: Exchange) -> str:
    """The name that the reply gave, or else the one that was asked for."""
    return next(iter(exchange.accounting.models), None) or exchange.model or "unknown"
