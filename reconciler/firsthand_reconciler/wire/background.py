"""Background Responses, whose reply comes in later calls: polls, a resumed stream, a cancellation."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import openai_responses
from firsthand_reconciler.wire.accounting import read_accounting
from firsthand_reconciler.wire.compression import Decoder
from firsthand_reconciler.wire.exchange import retrieved_id, with_reply
from firsthand_reconciler.wire.framing import Documents, documents
from firsthand_reconciler.wire.types import Exchange, Item, Reply
from firsthand_reconciler.wire.values import Object

_ACTED_ON = ("model_text", "tool_input")


@dataclass
class _Heard:
    """All that has come of one response, in any call."""

    events: dict[int, Object] = field(default_factory=dict)  # by sequence number, so that each counts once
    snapshot: Object | None = None
    last: Exchange | None = None
    reply: Reply = field(default_factory=lambda: Reply(outcome="cut"))

    @property
    def is_over(self) -> bool:
        return self.reply.outcome != "cut" or self.reply.stop_reason is not None

    def add(self, exchange: Exchange, found: Documents) -> None:
        if self.is_over:
            return
        for document in found.values:
            number = document.get("sequence_number")
            if not found.streamed:
                self.snapshot = document
            elif document.get("type") != "error":  # that ends one stream, and not the response
                self.events.setdefault(number if isinstance(number, int) else len(self.events), document)
        values = [self.events[number] for number in sorted(self.events)]
        is_streamed_to_its_end = any(value.get("type") in openai_responses.LAST_EVENTS for value in values)
        values += [self.snapshot] if self.snapshot and not is_streamed_to_its_end else []
        reply = openai_responses.API.read_reply(Documents(values))
        self.last, self.reply = exchange, replace(reply, accounting=read_accounting(values))


class Background:
    """Folds the later calls for a response into the exchange that asked for it."""

    def __init__(self) -> None:
        self._heard: defaultdict[str, _Heard] = defaultdict(_Heard)
        self._retrieved: dict[tuple[str, int], Reply] = {}
        self._said: dict[str, tuple[Item, ...]] = {}

    def hear(self, exchange: Exchange, body: bytes) -> None:
        """Takes each exchange as it ends, which need not be in the order of the requests."""
        response_id = exchange.response_id if _is_background(exchange) else retrieved_id(exchange)
        if response_id is None or exchange.status is None or exchange.status >= 300:
            return
        try:
            found = documents(Decoder(exchange.response_headers.get("content-encoding", "")).feed(body))
            self._heard[response_id].add(exchange, found)
            if not _is_background(exchange) and (found.values or not body.strip()):
                self._retrieved[exchange.writer, exchange.request_seq] = openai_responses.API.read_reply(
                    found
                )
        except (FormatError, ValueError, TypeError, RecursionError):
            return  # it stays an exchange that could not be read

    def is_waiting(self, exchange: Exchange) -> bool:
        """Whether more of this exchange's reply may still come."""
        heard = self._heard.get(exchange.response_id or "")
        return _is_background(exchange) and heard is not None and not heard.is_over

    def settled(self, exchange: Exchange) -> Exchange:
        """The exchange as the checks see it. Call it once for each, in the order of the requests."""
        if retrieved := self._retrieved.pop((exchange.writer, exchange.request_seq), None):
            return self._retrieval(exchange, retrieved)
        if exchange.api != "openai-responses" or exchange.response_id is None:
            return exchange
        response_id, heard = exchange.response_id, self._heard.get(exchange.response_id)
        if _is_background(exchange) and heard and heard.last:
            exchange = _completed(exchange, heard.reply, heard.last)
        self._said[response_id] = exchange.reply
        return exchange

    def _retrieval(self, exchange: Exchange, retrieved: Reply) -> Exchange:
        """It is no turn of its own, if it gave nothing that the asking exchange does not hold."""
        said = self._said.get(retrieved_id(exchange) or "", ())
        given = (item for choice in retrieved.choices for item in choice.items if item.kind in _ACTED_ON)
        if all(any(_is_part_of(item, whole) for whole in said) for item in given):
            return replace(exchange, api="utility", problem=None)
        route = exchange.path.partition("?")[0][:200]
        return replace(exchange, problem=f"{exchange.method} {route} gave a reply to no witnessed request")


def _is_background(exchange: Exchange) -> bool:
    return exchange.api == "openai-responses" and exchange.settings.get("background") is True


def _is_part_of(item: Item, whole: Item) -> bool:
    return item.kind == whole.kind and item.text in whole.text


def _completed(asking: Exchange, reply: Reply, last: Exchange) -> Exchange:
    if reply.outcome == "cut":
        reply = replace(
            reply, problem=f"the background response was {reply.stop_reason or 'not fetched to its end'}"
        )
    answered = with_reply(asking, replace(reply, id=asking.response_id))
    return replace(answered, response_seq=last.response_seq, response_time_us=last.response_time_us)
