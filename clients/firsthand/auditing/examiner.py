"""Puts one question to the model endpoint that the user named."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from firsthand.run.witness.proxy.credentials import prepare
from firsthand.run.witness.proxy.outward import Outward, cause_of
from firsthand.run.witness.proxy.routes import http_url
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError
from firsthand_proto.payloads import to_json
from firsthand_reconciler.wire import parse_exchange

KEY_VARIABLE = "FIRSTHAND_EXAMINER_KEY"

_WAIT_SECONDS = 600
_MAX_ANSWER_BYTES = 4 << 20
# A provider's usual variable is used only towards that provider.
_USUAL_KEYS = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}


@dataclass(frozen=True)
class Answer:
    text: str
    whole: bool


@dataclass(frozen=True)
class Examiner:
    url: URL = field(repr=False)
    model: str
    key: str = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)

    @classmethod
    def at(
        cls, endpoint: str, model: str, key_variable: str | None, environ: Mapping[str, str]
    ) -> "Examiner":
        url = http_url(endpoint, "--endpoint")
        path = url.path.rstrip("/")
        if not path.endswith(("/chat/completions", "/messages")):
            path = (path or "/v1") + ("/messages" if url.host == "api.anthropic.com" else "/chat/completions")
        if key_variable and not environ.get(key_variable):
            raise FormatError("--key-env must name a variable that is set, not hold the key itself")
        usual = _USUAL_KEYS.get(url.host or "", "") if url.scheme == "https" else ""
        key = environ.get(key_variable or KEY_VARIABLE) or environ.get(usual, "")
        return cls(url.with_path(path, keep_query=True), model, key.strip(), environ)

    def ask(self, prompt: str) -> Answer:
        asked: dict[str, object] = {"model": self.model, "messages": [{"role": "user", "content": prompt}]}
        headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "firsthand"})
        messages_api = self.url.path.endswith("/messages")
        if messages_api:
            asked["max_tokens"], headers["anthropic-version"] = 4096, "2023-06-01"
        if self.key:
            headers.update(
                {"x-api-key": self.key} if messages_api else {"Authorization": f"Bearer {self.key}"}
            )
        outgoing, request = prepare(self.url, headers, ()), to_json(asked)
        status, reply_headers, reply = asyncio.run(self._post(outgoing.url, outgoing.headers, request))
        exchange = parse_exchange(
            self.url.path, request, reply, status=status, response_headers=reply_headers
        )
        text = "\n".join(item.text for item in exchange.reply if item.kind == "model_text")
        if not text.strip():
            why = outgoing.secrets.out_of_text(exchange.problem or "its reply holds no text")
            advice = (
                f"Set {KEY_VARIABLE}" if status in (401, 403) else "Check --endpoint, --model and --budget"
            )
            raise FirsthandError(f"{self.url.origin()} gave no answer: {why}. {advice}.")
        return Answer(
            text, exchange.outcome == "complete" and exchange.stop_reason not in ("length", "max_tokens")
        )

    async def _post(
        self, url: URL, headers: CIMultiDict[str], body: bytes
    ) -> tuple[int, dict[str, str], bytes]:
        outward, reply = Outward(self.environ), bytearray()
        try:
            async with (
                asyncio.timeout(_WAIT_SECONDS),
                await outward.request("POST", url, headers, body) as response,
            ):
                async for piece in response.content.iter_any():
                    reply += piece
                    if len(reply) > _MAX_ANSWER_BYTES:
                        raise FormatError(f"the answer is longer than {_MAX_ANSWER_BYTES >> 20} MiB")
                return response.status, dict(response.headers), bytes(reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnreachableError(
                f"no answer from {url.origin()}: {cause_of(error)}. Check --endpoint."
            ) from error
        finally:
            await outward.close()
