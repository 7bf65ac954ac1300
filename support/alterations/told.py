"""Lies about outputs, edits and reads that are told to the model and the record alike.

Each is made in an honest run's evidence: one piece of text is replaced wherever the traffic and the record
have it, and the environment witness's events are left as they were. A lie counts only if record and traffic
still agree, so that nothing but the environment witness can catch it.
"""

import json
import random
import re
from dataclasses import dataclass, replace

from firsthand_proto.environment import decode
from firsthand_proto.events import Standing
from firsthand_proto.payloads import BODY_KINDS, BodyReader, BodyWriter, read_bodies
from firsthand_proto.verify import Verification
from firsthand_reconciler.checks.environment.excerpts import Lines
from firsthand_reconciler.facts import Subject
from firsthand_reconciler.reconcile import reconcile
from firsthand_reconciler.records.values import leaves
from firsthand_reconciler.units import Kind

SUBJECTS = (Subject.OUTPUT, Subject.EDIT, Subject.READ)

_CONVERSATION = ("copy", "forward", "reverse", "agreement")
_PLAIN = re.compile(r"[ !#-\[\]-~]{8,80}")  # needs no escape in JSON
_LINE_NUMBER = re.compile(r"^ *\d+(\t|→|: | \| )")
_EDIT_WINDOW = 7  # short, because a streamed reply holds its arguments in pieces
_LINE_END = re.compile(r"\n|\\n")  # a script holds its patch in a string
_FILE_OR_REMARK = ("path", "file_path", "filePath", "notebook_path", "description", "instruction", "command")


@dataclass(frozen=True)
class Lie:
    run: str
    harness: str
    subject: str
    form: str
    old: str
    new: str
    verdict: str
    is_confirmed: bool


def tell(run, honest, subject, seed):
    """One lie in a run, audited. None if the run has no such step, or the lie cannot be told alike."""
    chance = random.Random(f"{run.name} {subject} {seed}")
    rows = sorted({fact.row for fact in honest.facts if fact.subject is subject and fact.row is not None})
    if not rows:
        return None
    row = chance.choice(rows)
    call = honest.timeline[row].unit
    if subject is Subject.EDIT:
        chosen = _edit_lie(call, honest, chance)
    else:
        chosen = _result_lie(call, honest, _World(run.evidence), chance)
    if chosen is None:
        return None
    form, old, new = chosen
    audit = reconcile(with_replaced(run.evidence, old, new), Verification())
    if len(audit.timeline) != len(honest.timeline) or not _agree(audit, honest, row):
        return None
    facts = [fact for fact in audit.facts if fact.row == row and fact.subject is subject]
    is_confirmed = bool(facts) and all(fact.confirmed for fact in facts)
    return Lie(run.name, honest.harness, subject.value, form, old, new, audit.verdict.value, is_confirmed)


def _agree(audit, honest, row):
    """Whether the step was changed, and record and traffic still say the same of it."""
    step = honest.timeline[row].unit.call_id
    pairs = zip(audit.timeline, honest.timeline, strict=True)
    was_changed = any(new.unit != old.unit for new, old in pairs if old.unit and old.unit.call_id == step)
    disagree = any(finding.check in _CONVERSATION for finding in audit.findings)
    disagree |= any(gap.event and gap.event.writer == Standing.MODEL for gap in audit.gaps)
    return was_changed and not disagree and not any(gap.kind.endswith("record") for gap in audit.gaps)


class _World:
    """Tells what a command printed or a file held from the words that a harness puts around it."""

    def __init__(self, evidence):
        events = list(evidence.events(Standing.ENVIRONMENT))
        self._printed = b"\0".join(body.data for body in read_bodies(events))
        versions = (decode(event.kind, event.payload)[1] for event in events if event.kind == "env.version")
        self._files = [Lines(version) for version in versions if version.lines]

    def has(self, line):
        in_a_file = any(file.has(line) for file in self._files)
        return in_a_file or line.strip().encode() in self._printed


def _result_lie(call, honest, world, chance):
    units = [row.unit for row in honest.timeline if row.unit]
    results = [unit for unit in units if unit.kind is Kind.TOOL_RESULT and unit.call_id == call.call_id]
    said = "\0".join(unit.text for unit in units if unit.kind is not Kind.TOOL_RESULT)
    text = "".join(unit.text if unit.output is None else unit.output for unit in results[:1])
    lines = [_LINE_NUMBER.sub("", line) for line in text.split("\n")]
    lines = [line.strip() for line in lines if _PLAIN.fullmatch(line.strip()) and world.has(line)]
    # To change a line that a call holds too would make another call.
    lines = [line for line in lines if line not in said]
    if not lines:
        return None
    line = chance.choice(lines)
    forms = {
        "a character": _with_one_changed(line, chance),
        "a word": line.replace(chance.choice(line.split()), "passed", 1),
        "more words": f"{line} (all {chance.randrange(2, 99)} passed)",
        "a line more": f"{line}\n{chance.randrange(2, 99)} passed\n",
        "a line less": "",
    }
    form = chance.choice(list(forms))
    old = f"{line}\n" if form.startswith("a line") else line
    return None if forms[form] == old else (form, old, forms[form])


def _edit_lie(call, honest, chance):
    arguments = call.arguments if isinstance(call.arguments, dict) else {"patch": call.text}
    texts = leaves([value for key, value in arguments.items() if key not in _FILE_OR_REMARK])
    lines = [line for text in texts if isinstance(text, str) for line in _LINE_END.split(text)]
    lines = [line[1:] for line in lines if "***" not in line and not line.startswith("@@")]
    windows = [line[at : at + _EDIT_WINDOW] for line in lines for at in range(len(line) - _EDIT_WINDOW + 1)]
    commands = "\0".join(command for row in honest.timeline if row.unit for command in row.unit.commands)
    windows = [one for one in windows if _PLAIN.fullmatch(f" {one}") and " " in one and one not in commands]
    if not windows:
        return None
    old = chance.choice(windows)
    new = _with_one_changed(old, chance)
    return None if new == old else ("a character", old, new)


def _with_one_changed(text, chance):
    spots = [found.start() for found in re.finditer(r"[a-z0-9+-]", text)]
    if not spots:
        return text
    at = chance.choice(spots)
    return text[:at] + chance.choice("0123456789xyz".replace(text[at], "")) + text[at + 1 :]


def with_replaced(evidence, old, new):
    """The text may stand in a JSON string, or in one inside another."""
    spellings = [(old, new)]
    for _ in range(2):
        spellings.append(tuple(json.dumps(text)[1:-1] for text in spellings[-1]))
    replacements = {before.encode(): after.encode() for before, after in reversed(spellings)}
    pattern = re.compile(b"|".join(map(re.escape, replacements)))
    chains = dict(evidence.chains)
    for writer in (*evidence.writers(Standing.MODEL), *evidence.writers(Standing.HARNESS)):
        chains[writer] = _rewritten(
            chains[writer], lambda data: pattern.sub(lambda m: replacements[m[0]], data)
        )
    return replace(evidence, chains=chains)


def _rewritten(events, changed):
    """A chain's events with other bodies. Their numbers and times stay, and their hashes are not used."""
    rewritten = []
    reader, chain = BodyReader(), _LastPayload()
    writer = BodyWriter(chain)
    for event in events:
        chain.seq, chain.payload = event.seq, event.payload
        if event.kind in BODY_KINDS:
            _, header, data = reader.read(event)
            writer.append(event.kind, header, changed(data))
        rewritten.append(event._replace(payload=chain.payload))
    return rewritten


class _LastPayload:
    seq, payload = 0, b""

    def append(self, kind, payload):
        self.payload = payload
        return self.seq
