"""Picks the task, the models and the closing message out of what the model witness saw."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from firsthand_reconciler.happened import Happened, ModelUse
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Kind
from firsthand_reconciler.wire.tokens import Tokens, model_of, tokens_of
from firsthand_reconciler.wire.types import Exchange


def with_conversation(happened: Happened, rows: Sequence[Row], exchanges: Iterable[Exchange]) -> Happened:
    """Adds to what the environment witness saw."""
    prompts, replies = _texts(rows, Kind.USER_TEXT), _texts(rows, Kind.MODEL_TEXT)
    typed = [text for text in prompts if not _is_wrapped(text)] or prompts
    return replace(
        happened,
        task=typed[0] if typed else None,
        models=tuple(_uses(exchanges)),
        closing_message=replies[-1] if replies else None,
    )


def _texts(rows: Sequence[Row], kind: Kind) -> list[str]:
    """Those of the main conversation, in order. Without a record, nothing tells it from the others."""
    has_record = any(row.unit and row.witnessed for row in rows)
    chosen = (row.witnessed for row in rows if not has_record or _is_of_main_conversation(row))
    return [seen.text for seen in chosen if seen and seen.kind is kind and seen.text.strip()]


def _is_of_main_conversation(row: Row) -> bool:
    if row.unit is None:
        return not row.rules  # no rule explains it as a side call or as added text
    return not (row.unit.aside or row.unit.is_fragment or "/" in row.unit.session)


def _is_wrapped(text: str) -> bool:
    """Harnesses put the context that they add inside tags."""
    last_line = text.strip().rpartition("\n")[2]
    return last_line.endswith(">") and "</" in last_line


def _uses(exchanges: Iterable[Exchange]) -> Iterator[ModelUse]:
    by_model: dict[str, list[Tokens]] = defaultdict(list)
    for exchange in exchanges:
        if exchange.choices:
            by_model[model_of(exchange)].append(tokens_of(exchange))
    for name, calls in by_model.items():
        yield ModelUse(
            name, len(calls), sum(each.input for each in calls), sum(each.output for each in calls)
        )
