"""The requests that get the provider's key. A path is matched whole and as it is spelled, so none has a detour."""

import re
from dataclasses import dataclass
from enum import Enum, auto


class Api(Enum):
    """What an endpoint speaks. It decides where the key goes, and what a request can refer to."""

    CHAT = auto()
    RESPONSES = auto()
    MESSAGES = auto()
    GEMINI = auto()
    STATELESS = auto()


_NAME = r"\w(?:[\w.:@-]|%3[Aa])*"
_START = rf"(?:/openai)?(?:/v\d\w*)?(?:/deployments/{_NAME})?"
_STORED = r"(?P<stored>[\w=-]+)"
_GEMINI_METHODS = "generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents"
_BEDROCK_METHODS = "converse|converse-stream|invoke|invoke-with-response-stream|count-tokens"
_BEDROCK_MODEL = rf"{_NAME}(?:%2[Ff]{_NAME})?"  # an ARN has one slash

WEBSOCKET = "WS"  # in place of a method
_TABLE = (
    ("POST", "/chat/completions", Api.CHAT),
    ("POST", "/responses(?:/compact|/input_tokens)?|/conversations", Api.RESPONSES),
    (WEBSOCKET, "/responses", Api.RESPONSES),
    ("GET", f"/responses/{_STORED}", Api.RESPONSES),
    ("POST", f"/responses/{_STORED}/cancel", Api.RESPONSES),
    ("DELETE", f"/(?:responses|conversations)/{_STORED}", Api.RESPONSES),
    ("POST", "/messages(?:/count_tokens)?", Api.MESSAGES),
    ("POST", f"/models/{_NAME}(?<!:):(?:{_GEMINI_METHODS})", Api.GEMINI),
    ("POST", f"/model/{_BEDROCK_MODEL}/(?:{_BEDROCK_METHODS})", Api.STATELESS),
    ("POST", "/embeddings|/moderations", Api.STATELESS),
    ("GET", f"/models(?:/{_NAME})?", Api.STATELESS),
)
_PATTERNS = [(method, re.compile(f"{_START}(?:{path})", re.ASCII), api) for method, path, api in _TABLE]


@dataclass(frozen=True)
class Endpoint:
    """A request that may be forwarded. `stored` is the id in its path, which must be the run's own."""

    api: Api
    stored: str | None = None


def find_endpoint(method: str, path: str) -> Endpoint | None:
    """None for anything that is not a model's path. `path` is not decoded."""
    for allowed, pattern, api in _PATTERNS:
        if allowed == method and (found := pattern.fullmatch(path)):
            return Endpoint(api, found.groupdict().get("stored"))
    return None
