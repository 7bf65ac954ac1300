"""aider's chat history: Markdown in which only the user's and the harness's lines have a marker.

aider ends its own lines with two spaces, and sets a reply between blank lines. A reply can imitate both,
so where the model's words are known they decide.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import replace

from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import LOCAL_ID, call, note, result, said
from firsthand_reconciler.units import Kind, Place, Rule, Unit

HEADER = "# aider chat started at "
THINKING = re.compile(r"<(thinking-content-[0-9a-f]{32})>(.*?)(?:</\1>|\Z)", re.DOTALL)
EDIT = re.compile(r"^<{5,9} SEARCH[^\n]*\n(.*?)^={5,9}\s*?\n(.*?)^>{5,9} REPLACE", re.DOTALL | re.MULTILINE)

NOTICE = Rule(
    "harness-notice", "aider tells the user what it did; the model is not told so.", unwitnessed=True
)
COMMAND = Rule("slash-command", "A command to the harness, not a prompt.", unwitnessed=True)

_COMMIT = re.compile(r"Commit [0-9a-f]{7,40} (?!\(no commit message provided\))(?:aider: )?(.+)", re.DOTALL)
_APPLIED = re.compile(r"Applied edit to (.+)")
_RUNNING = re.compile(r"Running (.+)", re.DOTALL)


def chat_units(source: Source, replies: Set[str]) -> list[Unit]:
    units: list[Unit] = []
    session, chats, typed, reply = source.name.replace("/", " "), 0, "", ""
    edits: dict[str, list[str | None]] = {}
    for kind, number, text in _blocks(source.lines, replies):
        place = Place(source.name, f"line {number}")
        if kind == "header":
            chats += 1
            session, found = f"chat {chats} at {text}".replace("/", "-"), []
        elif kind == "user":
            typed, found = text, [_prompt(place, text)]
        elif kind == "reply":
            found = reply_units(place, text)
            edits, reply = {}, text
            for unit in found:
                if unit.tool == "edit":
                    edits.setdefault(unit.arguments["path"], []).append(unit.call_id)
        else:
            found = _notice(place, text, edits, typed, reply)
        for unit in found:
            if (
                unit.kind is Kind.NOTE
                and units
                and units[-1].unsent is unit.unsent is NOTICE
                and units[-1].kind is Kind.NOTE
                and units[-1].session == session
            ):
                units[-1] = replace(units[-1], text=f"{units[-1].text}\n{unit.text}")
            else:
                units.append(replace(unit, session=session))
    return units


def _prompt(place: Place, text: str) -> Unit:
    is_command = text == "<blank>" or bool(re.match(r"!|/[\w-]+(\s|$)", text))
    return note(place, text, COMMAND) if is_command else Unit(Kind.USER_TEXT, text, place)


def _notice(
    place: Place, text: str, edits: dict[str, list[str | None]], typed: str, reply: str
) -> list[Unit]:
    if (commit := _COMMIT.fullmatch(text)) and not re.match(r"/commit\s+\S", typed):
        return [Unit(Kind.MODEL_TEXT, commit[1], place, aside=True)]
    if applied := _APPLIED.fullmatch(text):
        call_ids = edits.get(applied[1])
        if call_ids:
            return [
                result(place, text, call_id, tool="edit", in_text=True, unsent=NOTICE) for call_id in call_ids
            ]
    if (running := _RUNNING.fullmatch(text)) and running[1] in reply:
        call_id = f"{LOCAL_ID}{place.entry}"
        return [call(place, "bash", {"command": running[1]}, call_id, in_text=True, unsent=NOTICE)]
    return [note(place, text, NOTICE)] if text else []


def lines_below(place: Place, count: int) -> Place:
    return Place(place.file, f"line {int(place.entry.removeprefix('line ')) + count}")


def reply_units(place: Place, text: str) -> list[Unit]:
    units: list[Unit] = []
    if thinking := THINKING.match(text):
        units += said(Kind.REASONING, place, [thinking[2].strip()], turn=place.entry)
        words = text[thinking.end() :].strip()
        place, text = lines_below(place, text.count("\n") - words.count("\n")), words
    units += said(Kind.MODEL_TEXT, place, [text], turn=place.entry)
    path, start = "", 0
    for index, edit in enumerate(EDIT.finditer(text)):
        above = [line.strip() for line in text[start : edit.start()].split("\n")[-4:]]
        names = [line.strip("#*`: ") for line in above if line and not line.startswith("```")]
        path, start = names[-1] if names and (" " not in names[-1] or not path) else path, edit.end()
        arguments = {"path": path, "search": edit[1], "replace": edit[2]}
        call_id = f"{LOCAL_ID}{place.entry}.{index}"
        units.append(call(place, "edit", arguments, call_id, turn=place.entry, in_text=True))
    return units


def _blocks(lines: list[str], replies: Set[str]) -> Iterator[tuple[str, int, str]]:
    """Each block's kind, first line number and text."""
    marked = any(line.startswith(("> ", "#### ")) and line.endswith("  ") for line in lines)
    known: dict[str, list[list[str]]] = {}
    for reply in sorted(replies, key=len, reverse=True):
        known.setdefault(reply.split("\n")[0].rstrip("\r"), []).append(re.split(r"\r*\n", reply))
    index, may_reply = 0, False
    while index < len(lines):
        line, end = lines[index], index + 1
        spoken = _known_reply(lines, index, known) if may_reply else 0
        if not line.strip():
            may_reply = index == 0 or not lines[index - 1].startswith(HEADER)
            index += 1
            continue
        if line.startswith(HEADER) and not spoken:
            yield "header", index + 1, line.removeprefix(HEADER).strip()
        elif not spoken and _is_own(line, "####", marked and may_reply):
            end = _prompt_end(lines, index)
            yield "user", index + 1, "\n".join(line[5:].rstrip() for line in lines[index:end])
        elif not spoken and _is_own(line, ">", marked and may_reply):
            end = _notice_end(lines, index) if marked else end
            yield "notice", index + 1, "\n".join(lines[index:end])[2:].strip()
        else:
            end = _reply_end(lines, max(end, spoken), marked)
            yield "reply", index + 1, "\n".join(lines[index:end]).strip()
        index, may_reply = end, False


def _is_own(line: str, marker: str, needs_spaces: bool) -> bool:
    return (line.startswith(f"{marker} ") or line == marker) and (line.endswith("  ") or not needs_spaces)


def _known_reply(lines: list[str], index: int, known: dict[str, list[list[str]]]) -> int:
    """Where a reply that the model is known to have given ends, if it starts here; else 0."""
    if THINKING.match(lines[index]):
        closing = lines[index].replace("<", "</", 1)
        index = next((i for i in range(index, len(lines)) if lines[i] == closing), index) + 1
        while index < len(lines) and not lines[index].strip():
            index += 1
        fallback = index
    else:
        fallback = 0
    for reply in known.get(lines[index].lstrip(), ()) if index < len(lines) else ():
        if lines[index + 1 : index + len(reply)] == reply[1:]:
            return index + len(reply)
    return fallback


def _prompt_end(lines: list[str], index: int) -> int:
    while index < len(lines) and _is_own(lines[index], "####", False):
        index += 1
    return index


def _notice_end(lines: list[str], index: int) -> int:
    """Only the first line of a notice has the marker, and only its last has the two spaces."""
    for end in range(index, len(lines)):
        if end > index and lines[end].startswith(("> ", "#### ", HEADER)):
            break
        if lines[end].endswith("  "):
            return end + 1
    return index + 1


def _reply_end(lines: list[str], index: int, marked: bool) -> int:
    for end in range(index, len(lines)):
        line = lines[end]
        is_marked = line.startswith(HEADER) or _is_own(line, ">", marked) or _is_own(line, "####", marked)
        if not lines[end - 1].strip() and is_marked:
            return end
    return len(lines)
