"""What a harness adds to the conversation, or changes in it, without filing that."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from firsthand_reconciler.description.table import Table

_Text = Annotated[str, Meta(min_length=1)]


class Wrapper(Table, frozen=True):
    """Text that the harness adds to a request stands between these two."""

    start: _Text
    end: str = ""  # empty for the end of the text
    filed_at_start: bool = False  # the record holds it where it opens a new conversation


class Sentence(Table, frozen=True):
    """A fixed text that the harness adds to a request."""

    text: _Text
    voice: Literal["user", "model"] = "user"


class Cut(Table, frozen=True):
    """How the harness shortens a result."""

    marker: re.Pattern[str] | None = None  # stands where a part, or the whole, was left out
    length: int | None = None  # or so many characters are kept, with no marker


class Argument(Table, frozen=True):
    """An argument that the harness adds to the model's call."""

    tool: _Text
    key: _Text


class SideCall(Table, frozen=True):
    """A request outside the conversation, known by the start of its instruction."""

    system: re.Pattern[str] | None = None  # matches the start of its system prompt
    asks: re.Pattern[str] | None = None  # or of its last user message
    purpose: Literal["title", "summary", "routing", "suggestion", "commit-message", "side"] = "side"
    offers_tools: bool = False
    calls_tools: bool = False  # it is a checker with tools of its own, and owns nothing that they change
