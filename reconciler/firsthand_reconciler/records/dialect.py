"""How a harness's record may honestly differ from its traffic. The default allows nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from firsthand_reconciler.records.values import canonical_arguments
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire.types import Exchange, Item

Position = tuple[int, bool, int]  # the turn, whether it is in the reply, and the index there


class Origin(Enum):
    REPLY = auto()  # the model said it
    SENT = auto()  # the harness added it to the conversation
    OPENING = auto()  # history that the first request came with: examples, or an earlier session
    LATE = auto()  # it appeared among messages that had been sent before


@dataclass(eq=False, slots=True)
class Seen:
    """An item of the traffic, once, however often it was resent."""

    kind: Kind
    item: Item
    origin: Origin
    exchange: Exchange
    turn: int  # the exchange's number, from 0
    index: int  # within the request or the reply
    excuse: Rule | None = None  # why no record need hold it
    aside: bool = False  # part of a side call
    resent: bool = False  # a later request held it as history
    resent_as: str | None = None
    earlier: "Seen | None" = None  # the call or result that a late one with the same id replaces
    replaces: str | None = None  # the user message that a late one stands in the place of
    extended_to: list[str] = field(default_factory=list)  # a call as it was resent with more arguments
    repeat: bool = False  # sent again to open another conversation, which may or may not file it
    asked_again: bool = False  # the next request was the same as the one that this replies to
    choice: int = 0

    @property
    def position(self) -> Position:
        return self.turn, self.origin is Origin.REPLY, self.index

    @property
    def text(self) -> str:
        return self.item.text


class Dialect:
    resumable = False  # a later session may append to the record, or file beside it
    resumes_in_place = True  # a resumed session keeps its name
    refers_to_history = False  # this record continues a session that it names, and does not copy
    trims = False  # white space at the ends of a text is not kept
    files_error_flags = False  # a result is filed with the error flag that it was sent with
    files_provider_tools = False
    keeps_block_order = False  # text, reasoning and calls of one reply are filed in the model's order
    keeps_result_order = True  # parallel results are filed in the order of sending
    system_has_no_place = False  # a system prompt is filed apart from the messages, by each session anew
    joins_branches = False  # a request may hold the replies of parallel calls, in any order
    logs_every_exchange = False  # where the record has a log of requests at all
    summary_prefix = ""  # what is put before a side call's summary when it is sent
    response_id_apis: tuple[str, ...] = ()  # the APIs whose own response ids are filed

    def side_call(self, exchange: Exchange) -> Rule | None:
        """Recognises a request for a title, a summary or the like. Its reply must hold no action."""
        return None

    def holds_action(self, text: str) -> bool:
        """Whether the harness would act on this text of a reply."""
        return False

    def stand_in(self, item: Item) -> Rule | None:
        """Recognises what is sent in the place of a result that is not there, or not yet."""
        return None

    def unfiled(self, seen: Seen) -> Rule | None:
        """Why the record may lack something that was witnessed."""
        return None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        """Why a unit may stand for something witnessed although their texts or tools differ."""
        return None

    def resent(self, seen: Seen) -> Rule | None:
        """Why something may appear in resent history that was not there before."""
        return None

    def breaks_read(self, notes: Sequence[Unit]) -> int:
        """How many broken replies these notes show the harness to have read to the break, and so filed."""
        return 0

    def is_impossible(self, result: Unit) -> bool:
        """Whether the rest of the record rules out this result, which was never sent."""
        return False

    def copied_from(self, unit: Unit) -> Place | None:
        """For a unit in a copy of another session's history: where that session should have it, and does not."""
        return None

    def absent(self, exchange: Exchange) -> str | None:
        """Says so if the exchange belongs to a part of the record that this form of it cannot hold."""
        return None

    def reread(self, replies: Sequence[Seen]) -> tuple[Unit, ...] | None:
        """For a format that is ambiguous by itself: the units, given what the model said."""
        return None

    def pinpoint(self, place: Place, recorded: str, witnessed: str) -> Place:
        """Narrows the place of a text to where it first departs from the witness's."""
        return place

    def as_logged(self, role: str, text: str) -> str:
        """A message's text as the record's log of requests would spell it."""
        return f"{role} {text}"

    def logged_texts(self, items: Iterable[Item]) -> list[str]:
        return [
            self.as_logged(
                item.kind, canonical_arguments(item.text) if item.kind == "tool_input" else item.text
            )
            for item in items
            if item.kind in ("system_text", "user_text", "model_text", "tool_input", "tool_result")
        ]


def system_text(exchange: Exchange) -> str:
    first = exchange.request[0].items if exchange.request else ()
    return "\n".join(item.text for item in first if item.kind == "system_text").lstrip()


def last_user_texts(exchange: Exchange) -> list[str]:
    """The texts of the user message that ends a request, or that only system text follows."""
    messages = [message for message in exchange.request[-3:] if message.role != "system"]
    items = messages[-1].items if messages else ()
    return [item.text.strip() for item in items if item.kind == "user_text"]
