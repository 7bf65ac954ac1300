"""SWE-agent: a `.traj` file. `history` is the conversation; `trajectory` repeats it, with rejected replies."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Seen
from firsthand_reconciler.records.record import Document, Logged, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    KINDS,
    call,
    dig,
    exact_copy,
    in_session,
    leaves,
    note,
    parsed,
    result,
    said,
    stray,
    text_of,
    units_of,
    with_copies,
)
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Copy, Kind, Place, Rule, Unit
from firsthand_reconciler.wire import openai_chat
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text, without

REJECTED_CALL = Rule("rejected-call", "A rejected reply is filed without its calls, which were never resent.")
AS_COMMAND = Rule("call-as-command", "A refused call is filed only as its shell rendering.")

_NO_OUTPUT = "Your command ran successfully and did not produce any output."
_LABEL = re.compile(r"OBSERVATION:\n|Observation: ")
_CLIPPED = re.compile(
    r"<response clipped><NOTE>Observations should not exceed\w* \d+ characters\. (\d{1,12}) "
)
_STATE = re.compile(r"\n\(Open file: [^\n]*\)\n\(Current directory: [^\n]*\)\nbash-\$\s*\Z")
_GAVE_UP = re.compile(r"Exit(ing)? due to ")
_SYNTAX = re.compile(r"--\w+|end_of_\w+|True|False|[\s'\":]")

Message = tuple[Place, Object]


class _SweAgent(Dialect):
    def __init__(self, rejected: set[str], files_reasoning: bool) -> None:
        self._rejected, self._files_reasoning = rejected, files_reasoning

    def unfiled(self, seen: Seen) -> Rule | None:
        if seen.kind is Kind.REASONING and not self._files_reasoning:
            return rules.REASONING_NOT_FILED
        words = "".join(item.text for item in seen.exchange.reply if item.kind == "model_text")
        is_dropped_call = seen.kind is Kind.TOOL_INPUT and not seen.resent
        return REJECTED_CALL if is_dropped_call and words in self._rejected else None

    def differs(self, unit: Unit, seen: Seen) -> Rule | None:
        is_rendering = unit.kind is Kind.TOOL_INPUT and unit.place.field == "action" and not seen.resent
        return AS_COMMAND if is_rendering and _renders(unit.text, seen.item.tool, seen.text) else None


@dataclass
class _Step:
    """An assistant message of `history`, what answers it, and its entry in `trajectory`."""

    message: Message
    answers: list[Message] = field(default_factory=list)
    entry: Message | None = None
    rejected_before: list[int] = field(default_factory=list)


def _recognises(source: Source) -> bool:
    return source.has("history", "trajectory") or (source.has("trajectory") and source.name.endswith(".traj"))


def _read(sources: Sequence[Source]) -> Record:
    units: list[Unit] = []
    logged: list[Logged] = []
    rejected: set[str] = set()
    for source in sources:
        trajectory = source.objects_in("trajectory")
        units += in_session(_conversation(source.objects_in("history"), trajectory, rejected), source.name)
        logged += [_query(place, entry) for place, entry in trajectory if any(as_list(entry.get("query")))]
    dialect = _SweAgent(rejected, any(unit.kind is Kind.REASONING for unit in units))
    return Record("swe-agent", tuple(units), (), dialect, tuple(map(Document.of, sources)), tuple(logged))


def _query(place: Place, entry: Object) -> Logged:
    messages = tuple(
        (place.at(f"query[{index}]"), text)
        for index, message in enumerate(as_list(entry["query"]))
        for text in _queried(as_object(message))
    )
    return Logged(place.at("query"), messages)


def _queried(message: Object) -> list[str]:
    """A message as it is sent. Its thought and action are not, unless they say something else than it does."""
    items = openai_chat.API.read_message(message).items
    texts = Dialect().logged_texts(items)
    if message.get("role") != "assistant" or message.get("is_demo") or not items:
        return texts
    last = Unit(KINDS.get(items[-1].kind, Kind.NOTE), items[-1].text, tool=items[-1].tool)
    copies = _reply_copies(Place(), message, text_of(message.get("content")), [last])
    return texts + [copy.text for copy in copies if not copy.agrees]


def _conversation(history: list[Message], trajectory: list[Message], rejected: set[str]) -> list[Unit]:
    units: list[Unit] = []
    steps: list[_Step] = []
    for place, message in history:
        if message.get("role") == "assistant" and not message.get("is_demo"):
            steps.append(_Step((place, message)))
        elif steps:
            steps[-1].answers.append((place, message))
        else:
            units += _message(place, message, unsent=rules.EXAMPLE if message.get("is_demo") else None)
    unpaired = _pair(steps, trajectory)
    for step in steps:
        units += [unit for index in step.rejected_before for unit in _rejected(trajectory, index, rejected)]
        units += _step(step, bool(trajectory), step is steps[-1])
    return units + [unit for index in unpaired for unit in _rejected(trajectory, index, rejected)]


def _pair(steps: list[_Step], trajectory: list[Message]) -> list[int]:
    """Gives each step its entry. Returns the entries that come after the last step."""
    ours = [(text_of(s.message[1].get("content")), as_text(s.message[1].get("action"))) for s in steps]
    theirs = [(as_text(entry.get("response")), as_text(entry.get("action"))) for _, entry in trajectory]
    pairs = common(ours, theirs)
    for left, right in list(holes(pairs, len(ours), len(theirs))):
        pairs += zip(reversed(left), reversed(right), strict=False)
    done = 0
    for step, entry in sorted(pairs):
        steps[step].entry, steps[step].rejected_before = trajectory[entry], list(range(done, entry))
        done = entry + 1
    return list(range(done, len(trajectory)))


def _message(place: Place, message: Object, unsent: Rule | None = None) -> list[Unit]:
    call_id = next(iter(as_list(message.get("tool_call_ids"))), None)
    items = openai_chat.API.read_message({"tool_call_id": call_id} | message).items
    return units_of(items, place, place.entry, unsent=unsent)


def _step(step: _Step, has_trajectory: bool, is_last: bool) -> list[Unit]:
    place, message = step.message
    text, action = text_of(message.get("content")), as_text(message.get("action"))
    if is_last and _GAVE_UP.match(text) and not message.get("tool_calls") and not action:
        return [
            note(at, text_of(entry.get("content"))) for at, entry in [step.message, *step.answers[:1]]
        ] + [unit for answer in step.answers[1:] for unit in _message(*answer)]
    units = _message(place, message)
    if not units:
        return [unit for answer in step.answers for unit in _message(*answer)]
    copies = _reply_copies(place, message, text, units)
    if step.entry:
        copies += _reply_copies(*step.entry, text, units)
        copies.append(exact_copy(step.entry[0].at("response"), as_text(step.entry[1].get("response")), text))
        copies.append(exact_copy(step.entry[0].at("action"), as_text(step.entry[1].get("action")), action))
    elif has_trajectory:
        copies.append(Copy(Place(place.file, "trajectory"), "", agrees=False))
    units[-1] = with_copies(units[-1], *copies)
    in_text = bool(action.strip()) and units[-1].kind is not Kind.TOOL_INPUT
    if in_text:
        units.append(
            call(place.at("action"), "bash", {"command": action.strip()}, turn=place.entry, in_text=True)
        )
    elif units[-1].kind is Kind.TOOL_INPUT and not units[-1].commands and action:
        units[-1] = replace(units[-1], commands=(action,))  # every tool is a program run in the shell
    return units + _answers(step, in_text, is_last)


def _reply_copies(place: Place, fields: Object, text: str, units: list[Unit]) -> list[Copy]:
    thought, action = as_text(fields.get("thought", text)), as_text(fields.get("action"))
    if units[-1].kind is Kind.TOOL_INPUT:
        agrees = "action" not in fields or _renders(action, units[-1].tool, units[-1].text)
        return [exact_copy(place.at("thought"), thought, text), Copy(place.at("action"), action, agrees)]
    spoken = all(line in text for line in thought.splitlines())
    return [
        Copy(place.at("thought"), thought, spoken),
        Copy(place.at("action"), action, action.strip() in text),
    ]


@lru_cache(maxsize=4096)  # each query repeats every call before it
def _renders(action: str, tool: str | None, arguments: str) -> bool:
    """Whether an action is the tool's name and its arguments' values, with nothing else but syntax."""
    value = parsed(arguments)
    if carrier := as_text(dig(value, "preceded_by")):  # a watermark runs this just before the tool
        rest = as_text(without(value, "preceded_by"))
        return action.startswith(f"{carrier} && ") and _renders(action[len(carrier) + 4 :], tool, rest)
    if tool == "bash":
        return action.strip() == as_text(dig(value, "command")).strip()
    rest = action.strip().removeprefix(tool or "")
    words = [str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool)]
    for word in sorted(words, key=len, reverse=True):
        spelling = next((s for s in (shlex.quote(word), word, word.strip()) if s in rest), None)
        if spelling is None:
            return False
        rest = rest.replace(spelling, " ", 1)
    return action.lstrip().startswith(tool or "") and not _SYNTAX.sub("", rest)


def _answers(step: _Step, in_text: bool, is_last: bool) -> list[Unit]:
    units = [unit for answer in step.answers for unit in _message(*answer)]
    if units and in_text and units[0].kind is Kind.USER_TEXT:
        units[0] = result(units[0].place, units[0].text, in_text=True)
    if step.entry is None:
        return units
    place, output = step.entry[0].at("observation"), as_text(step.entry[1].get("observation"))
    if not output and (not units or units[0].kind is not Kind.TOOL_RESULT):
        return units
    if not units:  # older versions end `history` before the last result
        return [result(place, output, in_text=in_text) if is_last else stray(place, output)]
    first = replace(units[0], output=output, exit_code=None)
    return [with_copies(first, _observation_copy(place, output, first.text)), *units[1:]]


def _observation_copy(place: Place, output: str, text: str) -> Copy:
    label, clipped = _LABEL.match(text), _CLIPPED.search(text)
    sent = _STATE.sub("", text[label.end() if label else 0 :])
    if not output.strip():
        return Copy(place, output, sent.strip() in ("", _NO_OUTPUT))
    if label and clipped and sent != output:
        head = text[label.end() : clipped.start()]
        agrees = output.startswith(head) and len(output) == len(head) + int(clipped[1])
        return Copy(place, output, agrees, rules.UNCUT_COPY)
    is_stock = label is not None or sent != text
    return Copy(place, output, sent.strip() == output.strip() if is_stock else output.strip() in text)


def _rejected(trajectory: list[Message], index: int, rejected: set[str]) -> list[Unit]:
    """A reply that was answered with a complaint, which only the next step's query holds."""
    place, entry = trajectory[index]
    text, action = as_text(entry.get("response")), as_text(entry.get("action"))
    if _GAVE_UP.match(text) and index == len(trajectory) - 1 and not action:
        return [note(place, text)]
    rejected.add(text)
    thought = as_text(entry.get("thought", text))
    copy = Copy(place.at("thought"), thought, thought == text or (bool(action) and thought.strip() in text))
    units = said(Kind.MODEL_TEXT, place.at("response"), [text], turn=place.entry, copies=(copy,))
    if action.strip() and action.strip() not in text:
        units.append(call(place.at("action"), None, action, turn=place.entry, commands=()))
    after, following = trajectory[min(index + 1, len(trajectory) - 1)]
    query = [as_object(message) for message in as_list(following.get("query"))]
    complaint = ""
    if after is not place and len(query) > 1 and text_of(query[-2].get("content")) == text:
        complaint = text_of(query[-1].get("content"))
        units += said(Kind.USER_TEXT, after.at(f"query[{len(query) - 1}]"), [complaint])
    output = as_text(entry.get("observation"))
    return units + ([] if output.strip() in complaint else [stray(place.at("observation"), output)])


READER = Reader("swe-agent", _recognises, _read)
