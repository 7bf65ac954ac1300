"""Everything that the model has said so far, to find the original of a copy in resent history."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from firsthand_reconciler.checks.conversation.traffic import (
    SEPARATORS,
    ContentKey,
    content_key,
    split_thinking,
    thinking_keys,
)
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.values import KINDS, added_arguments, call, keeps_unparsed, parsed
from firsthand_reconciler.units import Kind, Place
from firsthand_reconciler.wire.types import Item

_MOST_TWINS = 64

_Key = tuple[str | None, ContentKey]


def _key(item: Item) -> _Key:
    return item.tool, content_key(KINDS[item.kind], item.text)


class Replies:
    """The items of all replies, by content and by id."""

    def __init__(self, dialect: Dialect, resent_calls: dict[str, Seen]) -> None:
        self._dialect = dialect
        self._resent_calls = resent_calls
        self._by_content: dict[_Key, list[Seen]] = defaultdict(list)
        self._calls: dict[str | None, Seen] = {}
        self._uses_of_id: Counter[str | None] = Counter()
        self._not_yet_resent: dict[Kind, Seen] = {}
        self._changed: dict[Item, Seen] = {}

    def remember(self, seen: Seen) -> Seen | None:
        """Returns the earlier item that a resent copy can no longer be told from, if this makes one so."""
        alike = self._by_content[_key(seen.item)]
        alike.append(seen)
        for key in split_thinking(seen):
            self._by_content[None, key].append(seen)
        call_id = seen.item.call_id
        self._uses_of_id[call_id] += 1
        is_second = self._uses_of_id[call_id] == 2 if call_id else len(alike) == 2
        twin = self._calls.get(call_id, alike[0]) if is_second else None
        if not seen.aside:
            self._not_yet_resent[seen.kind] = seen
        if call_id and seen.kind is Kind.TOOL_INPUT:
            self._calls[call_id] = seen
        return twin

    def remember_joined(self, reply: Sequence[Seen]) -> None:
        """A client may resend the text blocks of one reply as one."""
        for kind in (Kind.MODEL_TEXT, Kind.REASONING):
            blocks = [seen for seen in reply if seen.kind is kind]
            if len(blocks) < 2:
                continue
            for separator in SEPARATORS:
                joined = separator.join(seen.text for seen in blocks)
                self._by_content[None, content_key(kind, joined)].append(blocks[0])

    def times_said(self, item: Item) -> int:
        """How often the model said the original of this copy."""
        return len(self._by_content.get(_key(item), ())) or 1

    def has_unique_id(self, item: Item) -> bool:
        """Some servers give every call the same id."""
        return self._uses_of_id[item.call_id] == 1

    def original_of(self, item: Item) -> Seen | None:
        """The latest thing that the model said of which this is a faithful copy."""
        alike = self._by_content.get(_key(item))
        if alike:
            return self._among(alike, item)
        if item not in self._changed and (
            said := self._in_tags(item) or self._changed_without_conflict(item)
        ):
            self._changed[item] = said
        return self._changed.get(item)

    def in_whose_place(self, item: Item) -> Seen | None:
        """What the model said where this item, which it never said, now stands."""
        return self._calls.get(item.call_id) or self._not_yet_resent.get(KINDS[item.kind])

    def resend(self, said: Seen, item: Item) -> None:
        """Notes that a request held `item` as its copy of `said`."""
        said.resent = True
        said.resent_as = item.text
        if self._not_yet_resent.get(said.kind) is said:
            del self._not_yet_resent[said.kind]
        if item.call_id:
            self._resent_calls[item.call_id] = said

    def _among(self, alike: Sequence[Seen], item: Item) -> Seen:
        by_id = self._calls.get(item.call_id)
        if by_id and _key(by_id.item) == _key(item):
            return by_id
        latest = next((seen for seen in reversed(alike) if not seen.excuse), alike[-1])
        known = self._resent_calls.get(item.call_id or "")
        if known and known.turn == latest.turn:
            return known
        # Where the provider gave no ids, one reply's identical calls are resent in their order.
        for seen in alike[-_MOST_TWINS:]:
            if seen.turn == latest.turn and not seen.resent:
                return seen
        return latest

    def _in_tags(self, item: Item) -> Seen | None:
        """Where an API has no field for it, a client may resend reasoning inside tags in the model's text."""
        keys = thinking_keys(item.text) if item.kind == "model_text" else ()
        originals = [self._by_content.get((None, key), []) for key in keys]
        return originals[-1][-1] if originals and all(originals) else None

    def _changed_without_conflict(self, item: Item) -> Seen | None:
        said = self.in_whose_place(item)
        if said is None or said.item.kind != item.kind:
            return None
        if said.excuse is rules.CUT_REPLY and said.text.startswith(item.text):
            return said
        if item.kind != "tool_input":
            return None
        if self._dialect.differs(call(Place(), item.tool, item.text), said):
            return said
        if item.tool != said.item.tool:
            return None
        arguments, asked = parsed(item.text), parsed(said.text or "{}")
        if keeps_unparsed(arguments, said.text):
            return said
        if added_arguments(arguments, asked) or (asked is None and arguments == {}):
            said.extended_to.append(item.text)
            return said
        return None
