"""Reads one request and its reply, in whichever API they speak."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire import anthropic, bedrock, gemini, invoke, openai_chat, openai_responses
from firsthand_reconciler.wire.accounting import ToolDefinition, read_accounting, read_definitions
from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.compression import Decoder
from firsthand_reconciler.wire.framing import Documents, documents
from firsthand_reconciler.wire.history import History
from firsthand_reconciler.wire.types import Exchange, Message, Prompt, Reply
from firsthand_reconciler.wire.utility import is_utility
from firsthand_reconciler.wire.values import as_object, as_text, error_in

APIS = (openai_chat.API, openai_responses.API, anthropic.API, gemini.API, bedrock.API)
_RETRIEVAL = re.compile(r"/responses/(?P<id>[^/]+)(?P<cancel>/cancel)?$")
_PROMPT_KEYS = {"prompt", *(api.history_key for api in APIS)}

# ValueError is bad JSON; TypeError is a key of the wrong type in JSON that is otherwise good.
_BAD_INPUT = (FormatError, ValueError, TypeError, RecursionError)
_TOOL_KEYS = ("tools", "functions", "toolConfig")
_ENDINGS = {
    "client_left": "the harness hung up before the reply ended",
    "upstream_cut": "the provider's connection broke before the reply ended",
    "proxy_stopped": "the run ended before the reply did",
}


class ExchangeReader:
    """Reads a run's exchanges, remembering the messages that they resend.

    An exchange is read in two steps, so that a request's bytes need not be kept until its reply comes.
    """

    def __init__(self) -> None:
        self._histories = {api.name: History(api) for api in APIS}
        self._openings: dict[Message, Message] = {}
        self._offered: list[object] = []
        self._definitions: tuple[ToolDefinition, ...] = ()

    def asked(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Exchange:
        """The exchange as far as its request tells."""
        exchange = Exchange("unknown", "unanswered", method, path, headers=headers)
        route = _route(path)
        if is_utility(method, route, body) or invoke.is_embedding(route):
            return replace(exchange, api="utility")
        api, named = _api_of(route, body) if method in ("POST", "WS") else (None, None)
        if api is None:
            return replace(
                exchange, problem=f"{method} {route[:200] or '/'} is not a model API that is known"
            )
        try:
            prompt, definitions = self._prompt(api, body if method == "WS" else _decoded(body, headers))
        except _BAD_INPUT as error:
            return replace(exchange, api=api.name, outcome="unreadable", problem=_explain("request", error))
        return replace(
            exchange,
            api=api.name,
            request=prompt.messages,
            model=prompt.model or named,
            tools=prompt.tools,
            definitions=definitions,
            settings=prompt.settings,
            previous_response_id=prompt.previous_response_id,
        )

    def _prompt(self, api: ModelApi, body: bytes) -> tuple[Prompt, tuple[ToolDefinition, ...]]:
        fields, messages = self._histories[api.name].split(body)
        prompt = api.read_prompt(fields, messages)
        if prompt.messages and (not messages or prompt.messages[0] is not messages[0]):
            # Instructions beside the history are resent too, and are kept once.
            opening = self._openings.setdefault(prompt.messages[0], prompt.messages[0])
            prompt = replace(prompt, messages=(opening, *prompt.messages[1:]))
        # A Responses request may hold nothing but a reference to what the provider has stored.
        if not prompt.messages and api.history_key not in fields and api is not openai_responses.API:
            raise FormatError(f"it has no {api.history_key!r}")
        offered = [part.get(key) for part in (fields, as_object(fields.get("request"))) for key in _TOOL_KEYS]
        if offered != self._offered:  # most requests repeat the last one's, which are then kept once
            self._offered, self._definitions = offered, read_definitions(offered)
        return prompt, self._definitions


def _api_of(route: str, body: bytes) -> tuple[ModelApi | None, str | None]:
    """The API that a request speaks, and the model if its path names one."""
    for api in APIS:
        if found := api.path.search(route):
            return api, found.groupdict().get("model")
    if invoked := invoke.PATH.search(route):
        with suppress(*_BAD_INPUT):
            return invoke.invoked_api(invoked, body), invoked["model"]
    return None, None


def answered(
    exchange: Exchange, status: int | None, headers: Mapping[str, str], body: bytes, ended: str | None
) -> Exchange:
    """Completes what `ExchangeReader.asked` began."""
    exchange = replace(exchange, status=status, response_headers=headers)
    refused = ended == "unreachable" or (status or 0) >= 300
    if exchange.api in ("unknown", "utility"):
        exchange = _by_its_answer(exchange, refused, body)
    api = next((api for api in APIS if api.name == exchange.api), None)
    if api is None:
        return replace(exchange, outcome="error" if refused else "complete" if ended == "complete" else "cut")
    if refused:
        return replace(exchange, outcome="error", problem=_refusal(status, headers, body))
    if exchange.outcome == "unreadable":
        return exchange
    try:
        decoded = _decoded(body, headers)
        found = documents(decoded)
        reply = _reply(api, found, decoded, ended)
    except _BAD_INPUT as error:
        return replace(exchange, outcome="unreadable", problem=_explain("reply", error))
    return with_reply(exchange, replace(reply, accounting=read_accounting(found.values)))


def with_reply(exchange: Exchange, reply: Reply) -> Exchange:
    """The exchange, with what an API's reader found in its reply."""
    return replace(
        exchange,
        outcome=reply.outcome,
        choices=reply.choices,
        response_id=reply.id,
        stop_reason=reply.stop_reason,
        problem=reply.problem,
        relayed_to_break=reply.relayed_to_break,
        accounting=reply.accounting,
    )


def _by_its_answer(exchange: Exchange, refused: bool, body: bytes) -> Exchange:
    """A gateway may route a path otherwise than it reads, so the path alone excuses nothing."""
    was_never_answered = exchange.method == "GET" and exchange.status is None
    was_in_vain = refused or was_never_answered  # such as a WebSocket upgrade that the provider lacks
    if exchange.api == "unknown" and not was_in_vain:
        return exchange
    if holds_a_turn(body, exchange.response_headers.get("content-encoding", "")):
        problem = f"{exchange.method} {_route(exchange.path)[:200]} was answered with a model's turn"
        return replace(exchange, api="unknown", problem=problem)
    return replace(exchange, api="utility", problem=None)


def is_model_call(path: str) -> bool:
    """Whether a path is one on which a known API takes or gives a model's turn."""
    route = _route(path)
    return any(path.search(route) for path in (invoke.PATH, _RETRIEVAL, *(api.path for api in APIS)))


def retrieved_id(exchange: Exchange) -> str | None:
    """The id of the stored response that an exchange fetches or cancels."""
    found = _RETRIEVAL.search(_route(exchange.path))
    return found["id"] if found and exchange.method == ("POST" if found["cancel"] else "GET") else None


def holds_a_prompt(body: bytes, content_encoding: str) -> bool:
    """Whether a request's body is a conversation for a model, whatever its path."""
    try:
        document = as_object(json.loads(Decoder(content_encoding).feed(body)))
    except _BAD_INPUT:
        return False
    # Code Assist wraps its request in another.
    values = (
        fields.get(key) for fields in (document, as_object(document.get("request"))) for key in _PROMPT_KEYS
    )
    return any(value and isinstance(value, list | str) for value in values)


def holds_a_turn(body: bytes, content_encoding: str) -> bool:
    """Whether a reply's body is a model's turn in any known API, whatever its path."""
    try:
        found = documents(Decoder(content_encoding).feed(body))
        return any(choice.items for api in APIS for choice in api.read_reply(found).choices)
    except _BAD_INPUT:
        return False


def parse_exchange(
    path: str,
    request: bytes,
    response: bytes | None,
    *,
    method: str = "POST",
    status: int | None = 200,
    headers: Mapping[str, str] | None = None,
    response_headers: Mapping[str, str] | None = None,
    ended: str = "complete",
) -> Exchange:
    """Reads an exchange from its bytes. Bad traffic is reported in the result, and never raised."""
    exchange = ExchangeReader().asked(method, path, _lowered(headers), request)
    if response is None:
        return exchange
    return answered(exchange, status, _lowered(response_headers), response, ended)


def _reply(api: ModelApi, found: Documents, body: bytes, ended: str | None) -> Reply:
    reply = api.read_reply(found)
    if reply.outcome != "cut":
        return reply
    barely_begun = found.streamed and not found.said_done
    if ended == "complete" and body.strip() and not reply.choices and not barely_begun:
        raise FormatError(f"it is not what {api.name} answers")
    if ended == "complete" and found.is_one_object and any(choice.items for choice in reply.choices):
        return replace(reply, outcome="complete")  # whole, from a server that gives no reason for stopping
    problem = _ENDINGS.get(ended or "", "the reply stops before its last event")
    # An event that is whole but for its blank line is read here, and not by a client.
    is_open = not body.endswith((b"\n\n", b"\r\n\r\n")) and body.rstrip().endswith(b"}")
    relayed = ended == "upstream_cut" and found.streamed and not is_open
    return replace(reply, problem=problem, relayed_to_break=relayed)


def _refusal(status: int | None, headers: Mapping[str, str], body: bytes) -> str:
    try:
        found = documents(_decoded(body, headers)).values
        # Bedrock's errors hold nothing but a message.
        message = next(filter(None, (error_in(each) or as_text(each.get("message")) for each in found)), None)
    except _BAD_INPUT:
        message = None
    return f"status {status}: {message[:500]}" if message else f"status {status}"


def _route(path: str) -> str:
    return unquote(path.partition("?")[0]).rstrip("/")


def _decoded(body: bytes, headers: Mapping[str, str]) -> bytes:
    return Decoder(headers.get("content-encoding", "")).feed(body)


def _lowered(headers: Mapping[str, str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (headers or {}).items()}


def _explain(side: str, error: Exception) -> str:
    cause = "its JSON is nested too deeply" if isinstance(error, RecursionError) else error
    return f"the {side} cannot be read: {cause}"
