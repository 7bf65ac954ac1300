"""How an agent under `firsthand run` adds its own events: through the proxy, the one thing it can reach."""

from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Literal, get_args
from urllib.parse import urlsplit

from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError
from firsthand_proto.events import END, Standing, check_kind
from firsthand_proto.layout import domain
from firsthand_proto.payloads import from_json, to_json

UnitKind = Literal["system_prompt", "user_text", "model_text", "reasoning", "tool_input", "tool_result"]

EVENTS_PATH = "/_firsthand/events"
SESSIONS_PATH = "/_firsthand/sessions"
TRACES_PATH = "/v1/traces"
AS_PROTOBUF = {"Content-Type": "application/x-protobuf"}
DOMAIN = domain("inbox")

_TIMEOUT_SECONDS = 120


def check_agent_kind(kind: str) -> None:
    """An agent shares its chain with the record follower, and must not be able to speak as it."""
    check_kind(kind)
    if kind == END or kind.startswith("record.") or not Standing.HARNESS.allows(kind):
        raise FormatError(
            f"the kind {kind!r} is reserved: `end`, `record.*`, `model.*`, `env.*` and `audit.*` are"
        )


def check_unit(unit: Mapping[str, object]) -> None:
    """Refuses a step that an audit could make nothing of."""
    kinds = get_args(UnitKind)
    if unit.get("kind") not in kinds:
        raise FormatError(f"{unit.get('kind')!r:.80} is not a kind of unit; use one of {', '.join(kinds)}")
    if unit.get("text") is None:
        raise FormatError("a unit must have a `text`")


def event_body(kind: str, payload: bytes) -> bytes:
    """The request that reports one event, whatever bytes its payload holds."""
    return DOMAIN + kind.encode() + b"\0" + payload


def open_session(proxy_url: str, name: str, labels: Mapping[str, str]) -> str:
    """Starts one task in the witnessed run, and returns its id."""
    answer = _post(proxy_url, SESSIONS_PATH, to_json({"name": name, "labels": dict(labels)}))
    return str(from_json(answer)["session"])


def post(proxy_url: str, kind: str, payload: bytes, session: str) -> None:
    """Returns once the event is durable."""
    _post(proxy_url, f"{EVENTS_PATH}?session={session}", event_body(kind, payload))


def export(proxy_url: str, spans: bytes) -> None:
    """Sends an OTLP export in protobuf."""
    _post(proxy_url, TRACES_PATH, spans, AS_PROTOBUF)


def _post(proxy_url: str, path: str, body: bytes, headers: Mapping[str, str] | None = None) -> bytes:
    url = urlsplit(proxy_url)
    connection = HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("POST", url.path.rstrip("/") + path, body, headers or {})
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise FirsthandError(f"the event was refused: {response.read(1000).decode(errors='replace')}")
        return response.read()
    except (OSError, HTTPException) as error:
        raise UnreachableError(f"the run's proxy at {proxy_url} did not answer: {error}") from error
    finally:
        connection.close()
