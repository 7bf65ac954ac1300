import asyncio
import itertools
import json
import secrets
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from support.scripted_model import chat, gemini, messages, responses
from support.scripted_model.script import Reply

_APIS = {"/chat/completions": chat, "/responses": responses, "/messages": messages, "enerateContent": gemini}
_COUNTS = {"/count_tokens": {"input_tokens": 100}, ":countTokens": {"totalTokens": 100}}
_ERRORS = {400: "invalid_request_error", 429: "rate_limit_error", 500: "api_error", 529: "overloaded_error"}


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: dict

    @property
    def results(self):
        """The tool results that the request holds, each as JSON."""
        results = _api(self.path.partition("?")[0]).results(self.body)
        return [json.dumps(result, ensure_ascii=False) for result in results]


class ScriptedModel:
    """Serves at `url` while the context is open.

    `scripts` maps a tag to replies. A request gets the next reply of the tag that stands last in it, among
    those with replies left. So one server can play several sessions and their sub-agents; "" is in every
    request. `aside(body)` may answer first, for titles and summaries, which come at no fixed moment.
    """

    def __init__(self, scripts, aside=lambda body: None):
        self.load(scripts, aside)
        self.received = []
        self._serials = (f"{secrets.token_hex(3)}{n}" for n in itertools.count(1))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def load(self, scripts, aside):
        """Replaces what the model has to say."""
        self.scripts = {tag: deque(replies) for tag, replies in scripts.items()}
        self._aside = aside

    @property
    def unplayed(self):
        return sum(map(len, self.scripts.values()))

    def _reply(self, body, conversation):
        if aside := self._aside(body):
            return aside
        tags = [tag for tag, replies in self.scripts.items() if replies and tag in conversation]
        if not tags:
            return Reply("I have nothing more to add.")
        last = max(tags, key=lambda tag: conversation.rfind(tag) if tag else -1)
        return self.scripts[last].popleft().given(conversation)

    async def _serve(self, request):
        if count := next((count for end, count in _COUNTS.items() if request.path.endswith(end)), None):
            return web.json_response(count)
        api = _api(request.path)
        if api is responses and request.headers.get("Upgrade", "").lower() == "websocket":
            return await self._serve_socket(request)
        if api is None or request.method != "POST":
            return web.json_response(_error("not_found_error", "Not found."), status=404)
        body = await request.json()
        self.received.append(Received(request.path_qs, dict(request.headers), body))
        reply = self._reply(body, await request.text())
        if reply.status != 200:
            return web.json_response(_refusal(reply), status=reply.status, headers={"Retry-After": "1"})
        model = body.get("model") or request.path.rpartition("/")[2].partition(":")[0]
        if body.get("stream") or "streamGenerateContent" in request.path:
            parts = [_sse(event) for event in api.stream(reply, next(self._serials), model)]
            return await _send(request, parts, "text/event-stream", reply)
        whole = json.dumps(api.whole(reply, next(self._serials), model), ensure_ascii=False).encode()
        return await _send(request, [whole[:40], whole[40:]], "application/json", reply)

    async def _serve_socket(self, request):
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(request)
        conversation = ""
        async for message in socket:
            body = message.json()
            self.received.append(Received(request.path_qs, dict(request.headers), body))
            conversation += message.data
            reply = Reply() if body.get("generate") is False else self._reply(body, conversation)
            events = list(responses.stream(reply, next(self._serials), body.get("model")))
            if reply.status != 200:
                events = [_refusal(reply) | {"status": reply.status}]
            for event in events[: len(events) // 2] if reply.cut else events:
                await socket.send_json(event)
            if reply.cut:
                request.transport.close()
        return socket


def _api(path):
    return next((api for end, api in _APIS.items() if path.endswith(end)), None)


async def _send(request, parts, content_type, reply):
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    half = len(parts) // 2
    for part in parts[:half]:
        await response.write(part)
    if reply.cut:
        request.transport.close()
        return response
    await asyncio.sleep(reply.seconds)
    with suppress(ConnectionError):  # the user interrupted
        for part in parts[half:]:
            await response.write(part)
    return response


def _sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _refusal(reply):
    return _error(_ERRORS.get(reply.status, "api_error"), reply.text or "Please try again in 1s.")


def _error(kind, message):
    return {"type": "error", "error": {"type": kind, "code": kind, "message": message}}
