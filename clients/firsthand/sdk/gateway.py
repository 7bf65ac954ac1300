"""An agent's side of a run at `firsthand gateway`. It speaks plain HTTP, and never reaches the ledger."""

import functools
import logging
import os
import selectors
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from firsthand.home import Home
from firsthand.sdk.inbox import AS_PROTOBUF, EVENTS_PATH, TRACES_PATH, event_body
from firsthand_ledger.credentials import saved_credentials
from firsthand_ledger.files import read_pem
from firsthand_proto.errors import FirsthandError, FormatError, RefusedError, UnreachableError
from firsthand_proto.events import GAP, MAX_PAYLOAD_BYTES, Standing
from firsthand_proto.payloads import from_json, to_json
from firsthand_proto.v1.conventions import GATEWAY_PORT, is_local

log = logging.getLogger("firsthand")

OPEN_PATH = "/v1/runs"
KEEP_PATH = "/_firsthand/keep"
CLOSE_PATH = "/_firsthand/close"

_TIMEOUT_SECONDS = 120
_REUSE_SECONDS = 30  # well before a server or a load balancer drops an idle connection
_MAX_ANSWER_BYTES = 64 << 10
_LOST = to_json({"reason": "one of the agent's events may not have reached the gateway"})


class _UnknownTokenError(RefusedError):
    """Another of this host's credentials may still do."""


class _Line:
    """A kept-alive connection for the paths under one URL. Nothing is sent twice, so no step is doubled."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._name = f"{self._url.scheme}://{self._url.netloc}"  # the path may hold a secret
        address = self._url.netloc if self._url.port else f"{self._url.netloc}:80"
        if self._url.scheme == "https":
            settings = (os.environ.get(f"FIRSTHAND_TLS_{part}") for part in ("CA", "CERT", "KEY"))
            self._connection: HTTPConnection = HTTPSConnection(
                self._url.netloc, timeout=_TIMEOUT_SECONDS, context=_tls(*settings)
            )
        elif is_local(address) or os.environ.get("FIRSTHAND_ALLOW_PLAINTEXT") == "1":
            self._connection = HTTPConnection(self._url.netloc, timeout=_TIMEOUT_SECONDS)
        else:
            raise FirsthandError(
                f"{self._name} is not a loopback address, and secrets would travel in the clear. Use https:// "
                "(behind a load balancer, in the gateway's --public-url too), or set FIRSTHAND_ALLOW_PLAINTEXT=1."
            )
        self._lock = threading.Lock()
        self._used_at = 0.0

    def post(self, path: str, body: bytes = b"", token: str = "") -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= AS_PROTOBUF if path == TRACES_PATH else {}
        with self._lock:
            try:
                if self._is_stale():
                    self._connection.close()
                self._connection.request("POST", self._url.path.rstrip("/") + path, body, headers)
                with self._connection.getresponse() as response:
                    status, answer = response.status, response.read(_MAX_ANSWER_BYTES)
            except (OSError, HTTPException) as error:
                self._connection.close()
                raise UnreachableError(f"the gateway at {self._name} did not answer: {error}") from error
            self._used_at = time.monotonic() if status == HTTPStatus.OK else 0.0
        if status != HTTPStatus.OK:
            raise _error(status, answer, self._name)
        return from_json(answer or b"{}")

    def close(self) -> None:
        self._connection.close()

    def _is_stale(self) -> bool:
        if self._connection.sock is None or time.monotonic() - self._used_at > _REUSE_SECONDS:
            return True
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.sock, selectors.EVENT_READ)
            return bool(selector.select(0))  # the other end has hung up


class GatewayRun:
    """A run that a gateway opened for this agent, and whose chains the gateway writes."""

    would_block = True
    session = ""

    def __init__(self, gateway: str, name: str, labels: Mapping[str, str] | None) -> None:
        opened = _open(_gateway_url(gateway), to_json({"name": name, "labels": dict(labels or {})}))
        self.id: str = opened["id"]
        self.base_url: str = opened["base_url"]
        self._line = _Line(self.base_url)
        self._may_have_lost = self._failed = False
        self._closed = threading.Event()
        pause = opened["idle_seconds"] / 4
        threading.Thread(target=self._keep, args=[pause], name="firsthand-keep", daemon=True).start()

    def append(self, kind: str, payload: bytes) -> None:
        """Returns once the event is durable."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise FormatError(f"a payload of {len(payload)} bytes is past the limit of {MAX_PAYLOAD_BYTES}")
        try:
            self._line.post(EVENTS_PATH, event_body(kind, payload))
        except UnreachableError:
            self._may_have_lost = True
            raise

    def export(self, spans: bytes) -> None:
        """Sends an OTLP export in protobuf."""
        try:
            self._line.post(TRACES_PATH, spans)
        except FirsthandError:
            self._may_have_lost = True
            raise

    def flush(self) -> None:
        """Each event was durable before `append` returned."""

    def fail(self) -> None:
        """The task has ended with an error, perhaps between a step and its report."""
        self._failed = True

    def close(self) -> None:
        """A gateway that does not hear of it closes the run itself, so that is no reason to fail the task."""
        self._closed.set()
        with closing(self._line) as line:
            try:
                if self._may_have_lost:  # or an audit would take that step for left out
                    line.post(EVENTS_PATH, event_body(GAP, _LOST))
                line.post(CLOSE_PATH, to_json({"failed": self._failed}))
            except FirsthandError as error:
                log.warning("firsthand: run %s was not closed by its agent, since %s", self.id[:12], error)

    def _keep(self, pause: float) -> None:
        """A task may wait for hours for a tool or a person, and is not abandoned while its process lives."""
        while not self._closed.wait(pause):
            try:
                with suppress(UnreachableError), closing(_Line(self.base_url)) as line:
                    line.post(KEEP_PATH)
            except FirsthandError:
                return  # the run has ended


def _open(url: str, opening: bytes) -> dict[str, Any]:
    with closing(_Line(url)) as line:
        *others, last = _tokens(url)
        for token in others:
            with suppress(_UnknownTokenError):
                return line.post(OPEN_PATH, opening, token)
        return line.post(OPEN_PATH, opening, last)


def _gateway_url(text: str) -> str:
    """A bare HOST:PORT means TLS under the same conditions as a ledger's address does."""
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        address = url.netloc if url.port or url.scheme else f"{url.netloc}:{GATEWAY_PORT}"
        if url.scheme in ("", "http", "https") and url.hostname and not url.username:
            is_plain = is_local(address) and not os.environ.get("FIRSTHAND_TLS_CA")
            return f"{url.scheme or ('http' if is_plain else 'https')}://{address}{url.path}"
    except ValueError:
        pass
    raise FormatError("a gateway's address is a URL such as https://gateway.internal:7456")


def _tokens(url: str) -> list[str]:
    """Those of harness standing. The embedded ledger's go only to a gateway on this machine."""
    home = Home.find()
    is_embedded = (
        not home.chosen_credentials and not home.credentials.exists() and is_local(urlsplit(url).netloc)
    )
    saved = saved_credentials(home.embedded_credentials if is_embedded else home.credentials).values()
    agents = [credential for credential in saved if credential.standing is Standing.HARNESS]
    if not agents:
        raise FirsthandError(
            f"{home.credentials} holds no credential of harness standing. The ledger's administrator makes one "
            "with `firsthand writers add NAME --standing harness`; name its file in FIRSTHAND_CREDENTIALS."
        )
    return [agent.token for agent in sorted(agents, key=lambda agent: agent.name != Standing.HARNESS)]


@functools.cache
def _tls(roots: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """Cached, because loading the system's roots takes longer than a whole task's reports."""
    if bool(certificate) != bool(key):
        raise FirsthandError("set both FIRSTHAND_TLS_CERT and FIRSTHAND_TLS_KEY, or neither")
    try:
        context = ssl.create_default_context(cadata=read_pem(Path(roots)).decode() if roots else None)
        if certificate:
            context.load_cert_chain(certificate, key)
    except (OSError, ValueError, TypeError) as error:
        raise FirsthandError(
            f"a file that a FIRSTHAND_TLS_* variable names cannot be used: {error}"
        ) from error
    return context


def _error(status: int, answer: bytes, gateway: str) -> FirsthandError:
    try:
        document = from_json(answer)
        reason = str(document.get("error", document)["message"]).removeprefix("firsthand: ")
    except (FormatError, KeyError, TypeError):
        reason = f"it answered {status}"
    message = f"the gateway at {gateway} refused: {reason}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return UnreachableError(message)
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
        return FormatError(message)
    return _UnknownTokenError(message) if status == HTTPStatus.UNAUTHORIZED else RefusedError(message)
