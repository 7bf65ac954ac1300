"""Keeps a run from what the provider has stored for another.

All runs share the provider's key, so the provider would let any of them continue, fetch or delete any
response. A run may name only what a reply in that same run has named first.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NoReturn

from firsthand.gateway.endpoints import Api
from firsthand.run.witness.proxy.messages import Refusal
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.compression import Decoder
from firsthand_reconciler.wire.framing import documents
from firsthand_reconciler.wire.values import Object, as_list, as_object

# A reply without these bytes names nothing that is stored.
_SIGNS = {Api.RESPONSES: b'"id"', Api.MESSAGES: b'"container"', Api.CHAT: b'"audio"'}
_NO_REFERENCE = (None, "", "auto")


class StoredState:
    """For one request and its reply. `own` holds the ids that the run may name, and grows with each reply."""

    def __init__(self, api: Api, own: set[str]) -> None:
        self._api, self._own = api, own
        self._brought: set[str] = set()  # ids that the agent chose, which a reply may hand back
        self._decoder: Decoder | None = None
        self._unread = bytearray()

    def require(self, what: str, reference: object) -> None:
        """Refuses a reference that is not to this run's own state."""
        if reference not in _NO_REFERENCE and (not isinstance(reference, str) or reference not in self._own):
            raise Refusal(
                403,
                f"{what} names something that this run did not receive. A run cannot use what the provider "
                "stored for another, so send the earlier messages themselves, without their ids",
            )

    def check(self, body: bytes) -> None:
        """Refuses a request that names anything but this run's own state."""
        if not _may_refer(self._api, body):
            return
        request = _parsed(body)
        for fields in (request, as_object(request.get("response"))):  # some WebSockets wrap a request
            for what, reference in _references(self._api, fields):
                self.require(what, reference)
            self._brought.update(_ids(as_list(fields.get("input"))))

    def learn(self, headers: Mapping[str, str], piece: bytes) -> None:
        """Learns ids from where a provider puts them. Elsewhere in a reply the agent could have put one."""
        if self._api not in _SIGNS:
            return
        with suppress(FormatError, RecursionError):
            self._decoder = self._decoder or Decoder(headers.get("content-encoding", ""))
            for document in self._whole_documents(self._decoder.feed(piece)):
                self._own.update(set(_ids(_holders(self._api, document))) - self._brought)

    def _whole_documents(self, piece: bytes) -> list[Object]:
        unread, sign = self._unread, _SIGNS[self._api]
        unread += piece
        if unread[:1024].lstrip().startswith(b"{"):
            if not piece.rstrip().endswith(b"}") or sign not in unread:
                return []
            found = documents(bytes(unread))
            if not found.torn:
                unread.clear()
            return found.values
        end = unread.rfind(b"\n", len(unread) - len(piece)) + 1
        lines = [line for line in bytes(unread[:end]).splitlines() if sign in line]
        del unread[:end]
        return [document for line in lines for document in documents(line).values]


def _may_refer(api: Api, body: bytes) -> bool:
    """Spares most requests their parsing. A field's name can also be spelled with escapes, or in UTF-16."""
    if api not in _SIGNS:
        return False
    return api is Api.RESPONSES or _SIGNS[api] in body or b"\\u00" in body or b"\0" in body[:8]


def _parsed(message: bytes) -> Object:
    try:
        request = json.loads(message.decode("utf-8-sig"), object_pairs_hook=_fields)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, "the request is not JSON in UTF-8, or is nested too deeply") from error
    if not isinstance(request, dict):
        raise Refusal(400, "the request is not a JSON object")
    return request


def _fields(pairs: list[tuple[str, object]]) -> Object:
    """Some parsers take a field's name in any case, and they differ on a field that is given twice."""
    fields = {name.casefold(): value for name, value in pairs}
    return fields if len(fields) == len(pairs) else _Ambiguous()


class _Ambiguous(dict[str, object]):
    """It is refused only where it is looked into, since a tool's schema may well have both `id` and `ID`."""

    def get(self, name: str, default: object = None) -> NoReturn:
        raise Refusal(400, "the request gives one of its fields more than once")


def _references(api: Api, fields: Object) -> Iterator[tuple[str, object]]:
    if api is Api.CHAT:
        for message in map(as_object, as_list(fields.get("messages"))):
            yield "a message's audio", _id_of(message.get("audio"))
        return
    yield "container", _id_of(fields.get("container"))
    for name in ("previous_response_id", "response_id", "conversation"):
        yield name, _id_of(fields.get(name))
    for tool in map(as_object, as_list(fields.get("tools"))):
        yield "a tool's container", _id_of(tool.get("container"))
        yield "a tool's container", as_object(tool.get("environment")).get("container_id")
    for item in map(as_object, [*as_list(fields.get("input")), *as_list(fields.get("items"))]):
        yield "an approval", item.get("approval_request_id")
        yield "an input item's container", item.get("container_id")
        if not _stands_alone(item):
            yield "an input item's id", item.get("id")


def _stands_alone(item: Object) -> bool:
    """Whether an input item holds all that it stands for. The provider looks any other up by its id."""
    kind = item.get("type")
    if kind == "item_reference":
        return False
    if kind in (None, "message"):
        return item.get("role") is not None and item.get("content") is not None
    return bool(item.get("encrypted_content" if kind in ("reasoning", "compaction") else "call_id"))


def _id_of(reference: object) -> object:
    return reference.get("id") if isinstance(reference, dict) else reference


def _holders(api: Api, document: Object) -> list[object]:
    """The objects of a reply whose ids stand for stored state."""
    if api is Api.RESPONSES:
        response = as_object(document.get("response")) or document
        return [response, document.get("item"), *as_list(response.get("output"))]
    parts = [document, *map(as_object, as_list(document.get("choices")))]
    parts += [as_object(part.get(name)) for part in parts for name in ("message", "delta")]
    return [part.get(name) for part in parts for name in ("container", "audio")]


def _ids(holders: list[object]) -> Iterator[str]:
    for holder in map(as_object, holders):
        environment = as_object(holder.get("environment"))
        for value in (holder.get("id"), holder.get("container_id"), environment.get("container_id")):
            if isinstance(value, str):
                yield value
