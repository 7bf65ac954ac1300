"""What an exchange says beside the conversation: the model, its token counts and the tools on offer.

The APIs differ here only in names, so one reader serves them all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

_COUNTS = {
    "input": ("prompt_tokens", "input_tokens", "promptTokenCount", "inputTokens"),
    "output": ("completion_tokens", "output_tokens", "candidatesTokenCount", "outputTokens"),
    "cached": (
        *("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens"),
        *("cachedContentTokenCount", "cacheReadInputTokens"),
    ),
    "written": ("cache_creation_input_tokens", "cache_write_tokens", "cacheWriteInputTokens"),
    "reasoning": ("reasoning_tokens", "thinking_tokens", "thoughtsTokenCount"),
    "total": ("total_tokens", "totalTokenCount", "totalTokens"),
}
_FIELD_OF = {name: field for field, names in _COUNTS.items() for name in names}
_ENVELOPES = ("message", "response", "metadata")
_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "inputSchema")


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts as the provider gave them. Whether the input includes cached tokens depends on the API."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0  # to the cache
    reasoning: int = 0
    total: int = 0


@dataclass(frozen=True, slots=True)
class Accounting:
    """What a reply says of itself."""

    models: tuple[str, ...] = ()
    usage: tuple[Usage, ...] = ()  # a stream restates it as it grows


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    """A tool as it is offered to the model."""

    name: str
    description: str | None = None
    schema: Any = None


def read_accounting(documents: Iterable[dict[str, Any]]) -> Accounting:
    """From a reply's one document, or from each event of its stream."""
    models: dict[str, None] = {}
    counts: dict[str, int] = {}
    states: dict[Usage, None] = {}
    for document in documents:
        for part in (document, *map(document.get, _ENVELOPES)):
            if not isinstance(part, dict):
                continue
            model = part.get("model") or part.get("modelVersion")
            if isinstance(model, str):
                models[model] = None
            if stated := dict(_counts(part.get("usage") or part.get("usageMetadata"))):
                counts |= stated
                states[Usage(**counts)] = None
    return Accounting(tuple(models), tuple(states))


def _counts(usage: object) -> Iterator[tuple[str, int]]:
    if not isinstance(usage, dict):
        return
    details = [
        value for name, value in usage.items() if name.endswith("_details") and isinstance(value, dict)
    ]
    for fields in (*details, usage):
        for name, count in fields.items():
            if name in _FIELD_OF and type(count) is int:
                yield _FIELD_OF[name], count


def read_definitions(tools: Any) -> tuple[ToolDefinition, ...]:
    """The tools in a list of any API's form, however they are wrapped or grouped."""
    definitions = []
    pending = [tools]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict) and _is_definition(value):
            definitions.append(_definition(value))
        elif isinstance(value, dict):
            pending += value.values()
    return tuple(definitions)


def _is_definition(value: dict[str, Any]) -> bool:
    return isinstance(value.get("name") or value.get("title"), str) and "tools" not in value


def _definition(value: dict[str, Any]) -> ToolDefinition:
    schema = next((value[key] for key in _SCHEMA_KEYS if isinstance(value.get(key), dict)), None)
    description = value.get("description")
    return ToolDefinition(
        value.get("name") or value["title"],
        description if isinstance(description, str) else None,
        schema and schema.get("json", schema),
    )
