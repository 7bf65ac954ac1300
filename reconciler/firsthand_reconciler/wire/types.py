"""What a model exchange says, in terms that no API owns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from firsthand_reconciler.wire.accounting import Accounting, ToolDefinition

Api = Literal[
    "openai-chat",
    "openai-responses",
    "anthropic-messages",
    "gemini",
    "bedrock-converse",
    "utility",
    "unknown",
]
Role = Literal["system", "user", "assistant", "tool"]
ItemKind = Literal[
    "system_text",
    "user_text",
    "model_text",
    "reasoning",
    "tool_input",
    "tool_result",
    "provider_call",  # a tool that the provider ran itself, such as a web search
    "provider_result",
    "attachment",  # an image, a sound or a file
    "opaque",  # encrypted reasoning, or a block of a type that this version does not know
]
Outcome = Literal[
    "complete",
    "error",  # the provider or the proxy refused, or a stream reported a failure
    "cut",  # the reply stopped early; what came is kept
    "unanswered",  # the chain holds no reply
    "unreadable",  # erased, past a limit, or not what its API sends
]


@dataclass(frozen=True, slots=True)
class Item:
    """One block of a message. A tool input's text is its arguments."""

    kind: ItemKind
    text: str
    tool: str | None = None
    call_id: str | None = None
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Message:
    """One speaker's items, in order."""

    role: Role
    items: tuple[Item, ...]
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Prompt:
    """What one API's reader finds in a request."""

    messages: tuple[Message, ...] = ()
    model: str | None = None
    tools: tuple[str, ...] = ()
    previous_response_id: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    """What one API's reader finds in a response: a message for each choice."""

    choices: tuple[Message, ...] = ()
    outcome: Outcome = "complete"
    id: str | None = None
    stop_reason: str | None = None
    problem: str | None = None
    relayed_to_break: bool = False
    accounting: Accounting = field(default_factory=Accounting)


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and its reply, as the model witness saw them."""

    api: Api
    outcome: Outcome
    method: str = "POST"
    path: str = ""
    status: int | None = None
    request: tuple[Message, ...] = ()
    choices: tuple[Message, ...] = ()
    model: str | None = None
    tools: tuple[str, ...] = ()
    settings: Mapping[str, object] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    response_headers: Mapping[str, str] = field(default_factory=dict)
    response_id: str | None = None
    previous_response_id: str | None = None
    stop_reason: str | None = None
    problem: str | None = None
    writer: str = ""
    request_seq: int = 0
    response_seq: int | None = None
    request_time_us: int = 0
    response_time_us: int | None = None
    relayed_to_break: bool = (
        False  # the provider cut it, and each event read here was passed on with its ending
    )
    credential: str | None = None
    definitions: tuple[ToolDefinition, ...] = ()
    accounting: Accounting = field(default_factory=Accounting)

    @property
    def sent(self) -> tuple[Item, ...]:
        """Every item of the request, in order."""
        return tuple(item for message in self.request for item in message.items)

    @property
    def reply(self) -> tuple[Item, ...]:
        """The items of the first choice, which is the only one unless several were asked for."""
        return self.choices[0].items if self.choices else ()


@dataclass(frozen=True, slots=True)
class Tunnel:
    """An attempt to reach a host through the proxy. What passes in a tunnel is not recorded."""

    host: str
    port: int
    allowed: bool
    writer: str
    seq: int
    time_us: int


@dataclass(frozen=True, slots=True)
class ServiceCall:
    """A call to a described path for a login, settings or telemetry. Its content is not recorded."""

    method: str
    host: str
    path: str
    writer: str
    seq: int
    time_us: int
    sent: int  # bytes
    status: int | None = None  # None if no answer came
    received: int = 0
