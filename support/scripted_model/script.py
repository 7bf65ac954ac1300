import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Seen:
    """An argument that the model copies from the conversation, such as a job's id: the pattern's last match."""

    pattern: str
    convert: Callable = str


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict | str  # a string is the input of a free-form tool, or arguments that break off
    namespace: str | None = None

    @property
    def text(self):
        """Spaced and escaped oddly, so that a harness that serialises the arguments again shows it."""
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments, separators=(",  ", " : "))


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    input_tokens: int = 100  # a huge figure makes a harness compact its history
    status: int = 200
    cut: bool = False  # the connection drops half-way through
    compaction: str = ""  # the history as an opaque item, which only OpenAI Responses has
    out_of_tokens: bool = False  # it ends at the limit on output
    overloaded: bool = False  # an error event ends the stream, which only Anthropic Messages has
    hosted: tuple[dict, ...] = ()  # what the provider's own tools did, as the API's blocks or items
    seconds: float = 0  # a pause half-way through, in which a user can interrupt

    def given(self, conversation):
        """The reply, with what it copies from the conversation filled in."""
        calls = [replace(call, arguments=_copied(call.arguments, conversation)) for call in self.calls]
        return replace(self, calls=tuple(calls))


def _copied(value, conversation):
    if isinstance(value, Seen):
        found = re.findall(value.pattern, conversation)
        return value.convert(found[-1]) if found else None
    if isinstance(value, dict):
        return {key: _copied(item, conversation) for key, item in value.items()}
    if isinstance(value, list):
        return [_copied(item, conversation) for item in value]
    return value


def pieces(text, size=14):
    return [text[start : start + size] for start in range(0, len(text), size)]
