import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict | str  # a string is the input of a free-form tool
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


def pieces(text, size=14):
    return [text[start : start + size] for start in range(0, len(text), size)]
