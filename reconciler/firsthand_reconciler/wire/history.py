"""The messages that requests resend. One that is repeated comes back as the same object."""

from collections.abc import Iterable, Iterator, Sequence

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.repeats import Repeats
from firsthand_reconciler.wire.types import Exchange, Message
from firsthand_reconciler.wire.values import Object, as_object


class History:
    """The messages met so far in one API's requests."""

    def __init__(self, api: ModelApi) -> None:
        self._api = api
        places = [(api.history_key,), (api.wrapper_key, api.history_key)]
        self._repeats = Repeats(lambda keys, first: keys in places, api.read_message)

    def split(self, body: bytes) -> tuple[Object, list[Message]]:
        """The request's other fields, and the messages listed under the API's key."""
        fields, lists = self._repeats.parse(body)
        if not isinstance(fields, dict):
            raise FormatError("it is not a JSON object")
        key, wrapper = self._api.history_key, self._api.wrapper_key
        is_wrapped = wrapper is not None and key not in fields
        history = as_object(fields.get(wrapper)).get(key) if is_wrapped else fields.get(key)
        if isinstance(history, list):
            return fields, lists[(wrapper, key) if wrapper and is_wrapped else (key,)]
        return fields, [] if history is None else [self._api.read_message(history)]


def shared_start(one: Sequence[Message], other: Sequence[Message]) -> int:
    """How many of their first messages two requests share. Slices compare without a step for each message."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def distinct_messages(exchanges: Iterable[Exchange]) -> Iterator[Message]:
    """The messages of these requests, in order, without those that were resent."""
    met: dict[int, Message] = {}
    last: Sequence[Message] = ()
    for exchange in exchanges:
        for message in exchange.request[shared_start(last, exchange.request) :]:
            if id(message) not in met:
                met[id(message)] = message
                yield message
        last = exchange.request
