"""aider: `.aider.chat.history.md`, and the opt-in `.aider.llm.history` that logs each request and reply."""

import re
from collections.abc import Sequence
from dataclasses import replace

from firsthand_reconciler.harnesses.aider.chat import (
    EDIT,
    HEADER,
    THINKING,
    chat_units,
    lines_below,
    reply_units,
)
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.record import Document, Entry, Logged, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import in_session, said
from firsthand_reconciler.units import Kind, Place, Rule, Unit

COMMIT_CALL = rules.SIDE_CALLS["commit-message"]
CONTEXT = Rule(
    "context-not-filed",
    "Files, the repository map and command output are sent but not filed.",
    is_listed=True,
)
ACKNOWLEDGEMENT = Rule("made-up-acknowledgement", "A fixed reply that aider puts in the model's mouth.")
EXAMPLES = Rule("edit-format-examples", "The edit format's instructions and examples open each request.")
WITH_REMINDER = Rule("prompt-with-reminder", "A prompt is sent with the edit format's rules after it.")
LINE_ENDS = Rule("line-ends", "Markdown keeps a text's lines, but not how each one ended.")
HANDED_ON = Rule("architect-reply", "The architect's reply is the editor's prompt.")

_LOG = re.compile(r"(TO LLM|LLM RESPONSE) \d{4}-\d\d-\d\dT[\d:]+")
_ROLES = {"system_text": "SYSTEM", "user_text": "USER", "model_text": "ASSISTANT"}
_CONTEXT = (
    "Here are summaries of some files present in my git repository.",
    "I am working with you on code in a git repository.",
    "I have *added these files to the chat*",
    "These files have been *added these files to the chat*",
    "These are some files we have been discussing",
    "Here is the current content of the file",
    "Here are some READ ONLY files",
    "Here is the content of http",
    "I am not sharing ",
    "Don't try and edit any existing code without asking me",
    "I added these files to the chat: ",
    "I ran this command:\n",
    "Output from ",
    "I committed the changes with git hash ",
    "I updated the files.",
    "I edited the files myself.",
    "I made those changes to the files.",
    "I didn't see any properly formatted edits in your reply?!",
    "I did `git reset --hard HEAD~1`",
    "I spoke to you previously about a number of things.\n",
    "I have updated the set of files added to the chat.",
    "# Fix any errors below, if possible.\n",
    "## Running: ",
    "^C KeyboardInterrupt",
)
_EDIT_FAILED = re.compile(
    r"# \d+ SEARCH/REPLACE blocks? failed to match!|UnifiedDiffN|.*\n\^\^\^ [^\n]*\s*\Z", re.S
)
_ACKNOWLEDGEMENTS = {
    "Ok",
    "Ok.",
    "Ok, I won't try and edit those files without asking first.",
    "Ok, any changes I propose will be to those files.",
    "Ok, I will use these files as references.",
    "Ok, I will use these images as references.",
    "Ok, I will use that as the true, current contents of the files.",
    "Ok, based on your requests I will suggest which files need to be edited and then stop and wait for your"
    " approval.",
    "I see that you interrupted my previous reply.",
    "FinishReasonLength exception: you sent too many tokens",
}
_OTHER_FIELDS = ("cache_control: ", "type: image_url", "Image_url URL: ")
# The HTTP client says this only once it has handed on every byte. A reset or Ctrl-C may lose them all.
_READ_TO_THE_BREAK = re.compile(r"^litellm\.\w+Error: .*\(incomplete chunked read\)", re.MULTILINE)
_LAST_EXAMPLE = "I switched to a new code base."
_REMINDER = re.compile(
    r"\n\n(# \*SEARCH/REPLACE block\* Rules|# File editing rules|To suggest changes to a file)"
)


class _Aider(Dialect):
    resumable = True
    resumes_in_place = False
    trims = True
    logs_every_exchange = True

    def __init__(self, chats: Sequence[Source]) -> None:
        self._chats = chats
        self._replies: set[str] = set()

    def holds_action(self, text: str) -> bool:
        return bool(EDIT.search(text))

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.SYSTEM_PROMPT:
            return rules.SYSTEM_NOT_FILED
        if seen.origin is Origin.REPLY:
            return None
        if seen.kind is Kind.USER_TEXT and seen.text.strip() in self._replies:
            return HANDED_ON
        return self.resent(seen)

    def resent(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.MODEL_TEXT and seen.text in _ACKNOWLEDGEMENTS:
            return ACKNOWLEDGEMENT
        if seen.kind is Kind.USER_TEXT and (seen.text.startswith(_CONTEXT) or _EDIT_FAILED.match(seen.text)):
            return CONTEXT
        sent = seen.exchange.sent
        examples = next((i for i, item in enumerate(sent[:12]) if item.text.startswith(_LAST_EXAMPLE)), 0)
        if seen.index <= examples and len(sent) > seen.index + 1:
            return EXAMPLES
        return None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        if unit.aside:
            return COMMIT_CALL if _lines(unit.text) == _lines(seen.text.strip().strip('"')) else None
        if _lines(unit.text) == _lines(seen.text):
            return LINE_ENDS
        reminder = _REMINDER.search(seen.text) if unit.kind is Kind.USER_TEXT else None
        return (
            WITH_REMINDER if reminder and _lines(seen.text[: reminder.start()]) == _lines(unit.text) else None
        )

    def breaks_read(self, notes: Sequence[Unit]) -> int:
        return sum(len(_READ_TO_THE_BREAK.findall(note.text)) for note in notes)

    def reread(self, replies: Sequence[Seen]) -> tuple[Unit, ...] | None:
        self._replies = {
            seen.text.strip() for seen in replies if seen.kind is Kind.MODEL_TEXT and not seen.aside
        }
        return tuple(unit for chat in self._chats for unit in chat_units(chat, self._replies)) or None

    def pinpoint(self, place: Place, recorded: str, witnessed: str) -> Place:
        ours, theirs = recorded.split("\n"), witnessed.strip().split("\n")
        same = next(
            (n for n, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), len(theirs)
        )
        same = next((n for n in range(same, len(ours)) if ours[n].strip()), len(ours) - 1)
        return lines_below(place, same)

    def as_logged(self, role: str, text: str) -> str:
        return f"{_ROLES.get(role, role)} {_lines(text)}"


def _lines(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.splitlines()).strip()


def _is_log(source: Source) -> bool:
    return bool(_LOG.match(source.text.lstrip()))


def _recognises(source: Source) -> bool:
    start = source.text.lstrip()
    return (
        start.startswith(HEADER)
        or _is_log(source)
        or (not start.startswith(("{", "[")) and f"\n{HEADER}" in start)
    )


def _read(sources: Sequence[Source]) -> Record:
    chats = [source for source in sources if not _is_log(source)]
    logged = [entry for source in sources if _is_log(source) for entry in _log(source)]
    units = [unit for chat in chats for unit in chat_units(chat, set())] if chats else _logged_units(logged)
    return Record("aider", tuple(units), (), _Aider(chats), tuple(map(_document, sources)), tuple(logged))


def _document(source: Source) -> Document:
    lines = ((number, line) for number, line in enumerate(source.lines, 1) if line.strip())
    return Document(
        source.name, tuple(Entry(Place(source.name, f"line {n}"), line.rstrip()) for n, line in lines)
    )


def _log(source: Source) -> list[Logged]:
    blocks: list[tuple[Place, bool, list[tuple[Place, str, list[str]]]]] = []
    fresh = True
    for number, line in enumerate(source.lines, 1):
        place = Place(source.name, f"line {number}")
        if opening := _LOG.fullmatch(line.strip()):
            blocks.append((place, opening[1] == "LLM RESPONSE", []))
        if opening or line.strip() == "-------":
            fresh = True
        elif line.strip() and blocks:
            role, _, text = line.partition(" ")
            messages = blocks[-1][2]
            if fresh or messages[-1][1] != role:
                messages.append((place, role, []))
            messages[-1][2].append(text)
            fresh = False
    return [
        Logged(place, tuple(_logged(*message, is_reply) for message in messages), is_reply)
        for place, is_reply, messages in blocks
    ]


def _logged(place: Place, role: str, lines: list[str], is_reply: bool) -> tuple[Place, str]:
    if lines[0] == "type: text":  # a message in blocks, as with prompt caching, is listed field by field
        lines = [lines[1].removeprefix("text: "), *lines[2:]] if len(lines) > 1 else []
        lines = [line for line in lines if not line.startswith(_OTHER_FIELDS)]
    text = "\n".join(lines)
    if is_reply and (thinking := THINKING.match(text.strip())):
        text = f"{thinking[2].strip()}\n{text.strip()[thinking.end() :].strip()}"
    return place, f"{role} {_lines(text)}"


def _logged_units(logged: list[Logged]) -> list[Unit]:
    """Without the chat history, the log's last message of each request stands for the prompt."""
    units: list[Unit] = []
    for entry in logged:
        role = "ASSISTANT " if entry.is_reply else "USER "
        for place, text in [message for message in entry.messages if message[1].startswith(role)][-1:]:
            text = text.removeprefix(role)
            found = reply_units(place, text) if entry.is_reply else said(Kind.USER_TEXT, place, [text])
            if not units or [replace(unit, place=units[-1].place) for unit in found] != units[-1:]:
                units += found
    return in_session(units, "log")


READER = Reader("aider", _recognises, _read)
