"""The conversation as the model witness saw it: every item once, and in order."""

import re
from dataclasses import dataclass, field

from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.records.values import KINDS, canonical_arguments
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule
from firsthand_reconciler.wire.types import Exchange, Item

ContentKey = tuple[Kind, str]

# What clients put between the text blocks of one message when they join them.
SEPARATORS = ("", "\n", "\n\n", " ")

_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)</\1>", re.DOTALL)


@dataclass
class Traffic:
    """A turn is the index of an exchange."""

    seen: list[Seen] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    side_calls: dict[int, Rule] = field(default_factory=dict)
    answers: dict[int, int] = field(default_factory=dict)  # for a turn, the turn whose reply it answers
    calls: dict[str, Seen] = field(default_factory=dict)  # by the id that a call was resent with
    shuffled: dict[Seen, Exchange] = field(default_factory=dict)  # resent out of order, and where

    @property
    def has_conversation(self) -> bool:
        return len(self.exchanges) > len(self.side_calls)


def content_key(kind: Kind, text: str) -> ContentKey:
    """Equal for things that may be the same. Whether they are is decided once they are paired."""
    if kind is Kind.TOOL_INPUT:
        return kind, canonical_arguments(text)
    if kind is Kind.TOOL_RESULT:
        return Kind.USER_TEXT, text.strip()  # without tool calling, a result is sent as a user message
    return kind, text.strip()


def is_said(item: Item) -> bool:
    """Whether an item is one that comes from the model's side."""
    return KINDS[item.kind] in MODEL_KINDS or item.kind == "provider_result"


def is_compared(item: Item) -> bool:
    """Images, ciphertext and blank texts are no part of the comparison."""
    if item.kind not in KINDS:
        return False
    return bool(item.text.strip()) or item.kind.endswith(("input", "result"))


def split_thinking(seen: Seen) -> tuple[ContentKey, ...]:
    """The keys of the reasoning and the words of a reply that holds both in one text; else none."""
    if seen.kind is not Kind.MODEL_TEXT or seen.origin is not Origin.REPLY:
        return ()
    return thinking_keys(seen.text)


def thinking_keys(text: str) -> tuple[ContentKey, ...]:
    """`split_thinking` for any text of the model's."""
    tagged = _THINKING.match(text)
    if tagged is None:
        return ()
    parts = ((Kind.REASONING, tagged[2]), (Kind.MODEL_TEXT, text[tagged.end() :]))
    return tuple(content_key(kind, part) for kind, part in parts if part.strip())
