"""Lets an audit tell a marked run's rewrites and seals from lies.

The model never sees a mark, so the model witness is compared with the record as it would be without
them. The marks themselves answer to the key, and to the environment witness.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_reconciler.records.rules import INHERITED, OTHER_SESSION
from firsthand_reconciler.result import Check, Finding, Gap, Row, Rule, Status
from firsthand_reconciler.units import Kind, Place, Unit
from firsthand_reconciler.watermark.actions import Action, sessions
from firsthand_reconciler.watermark.carriers import JOINER, canonical
from firsthand_reconciler.watermark.key import MarkKey, parse_declaration
from firsthand_reconciler.watermark.marker import Marker, rewrite
from firsthand_reconciler.watermark.profile import PROFILE
from firsthand_reconciler.watermark.replay import Alarm, replay
from firsthand_reconciler.watermark.seals import escape_imitation
from firsthand_reconciler.watermark.tools import CARRIER_ARGUMENT

SEAL = Rule("watermark-seal", "A seal is run by the marker. The model neither asks for it nor sees it.")
REWRITE = Rule("watermark-rewrite", "The marker put a silent read of the same file before the model's own.")

_FENCED = re.compile(r"```\w*\n(.*)\n```")

_Identity = tuple[Place, Kind, str | None, str]


def _identity(unit: Unit) -> _Identity:
    return unit.place, unit.kind, unit.call_id, unit.text


class Recognition:
    """`units` are the record's as the model said them: no seals, and rewrites undone."""

    def __init__(self, units: Sequence[Unit], key: MarkKey | None, marking: str) -> None:
        self._settings, self._key_id = parse_declaration(marking)
        if key and key.id != self._key_id:
            raise FormatError(f"this run was marked with key {self._key_id}, and the key given is {key.id}")
        self._key, self._filed = key, units
        self._seals: set[_Identity] = set()
        self._rewritten: dict[_Identity, Unit] = {}  # as executed, by what was proposed
        self._proposed: dict[_Identity, Unit] = {}
        self._findings: list[tuple[_Identity, Finding]] = []
        self._alarms: list[Alarm] = []
        self._counts = {"rewrites": 0, "seals": 0}
        self.gaps: list[Gap] = []
        self._gap_ends: dict[Gap, _Identity | None] = {}
        self._texts = _texts_holding_actions(units)
        for actions in sessions(units).values():
            self._examine(actions)
        if key is None:
            advice = "This run is watermarked. Give its key with --mark-key to check its rewrites and seals."
            self.gaps.append(Gap("no_mark_key", advice))
        self.units = tuple(
            self._proposed.get(_identity(u), u) for u in units if _identity(u) not in self._seals
        )

    def _examine(self, actions: list[Action]) -> None:
        for action in actions:
            if action.call is None:
                continue
            if action.seal and self._settings.has_seals:
                self._set_seal_aside(action, action.call)
            elif (proposed := Marker.proposed(action.text)) != action.text:
                self._undo_rewrite(action, action.call, proposed)
        if self._key and self._settings.has_seals:
            for alarm in replay(self._key, actions):
                self._judge(alarm, actions)

    def _set_seal_aside(self, action: Action, call: Unit) -> None:
        self._counts["seals"] += 1
        units = [unit for unit in (call, action.result) if unit]
        text = self._texts.get(_identity(call))
        if text and (fenced := _FENCED.fullmatch(text.text)) and fenced[1] == action.text:
            units.append(text)
        self._seals.update(map(_identity, units))
        if any(not copy.agrees for unit in units for copy in unit.copies):
            self._find(call, "forged_seal", "The record's copies of this seal disagree.")
        if _extra_arguments(call):
            self._find(call, "forged_seal", "This seal has arguments that no marker gives it.")

    def _undo_rewrite(self, action: Action, call: Unit, proposed: str) -> None:
        self._counts["rewrites"] += 1
        if self._key:
            genuine = rewrite(self._key, self._settings, escape_imitation(proposed), canonical(proposed))
            if action.text != genuine:
                self._find(call, "forged_rewrite", "The key does not rewrite this read in this way.")
        executed = call.commands or (action.text.removesuffix(JOINER + proposed),)
        self._swap(call, _as_proposed(call, action.text, proposed), replace(call, commands=executed))
        if text := self._texts.get(_identity(call)):
            self._swap(text, replace(text, text=text.text.replace(action.text, proposed)), text)

    def _swap(self, filed: Unit, proposed: Unit, executed: Unit) -> None:
        self._proposed[_identity(filed)] = proposed
        self._rewritten[_identity(proposed)] = executed

    def _judge(self, alarm: Alarm, actions: list[Action]) -> None:
        """A seal that fits but failed is no lie, and a killed harness cannot seal its last actions."""
        self._alarms.append(alarm)
        cut_short = alarm.last == len(actions) and alarm.kind in ("missing", "trailing", "unsealed")
        call = actions[alarm.last - 1].call
        span = f"Actions {alarm.first} to {alarm.last}"
        if cut_short:
            self.gaps.append(
                Gap("unsealed", f"{span} are not sealed: the harness was killed, or was not marking.")
            )
            self._gap_ends[self.gaps[-1]] = _identity(call) if call else None
        elif alarm.kind != "failed" and call:
            kind = "missing_seal" if alarm.kind == "missing" else "forged_seal"
            self._find(call, kind, f"{span}: {alarm.message}.")

    def _find(self, unit: Unit, kind: str, message: str) -> None:
        finding = Finding(Check.WATERMARK, kind, message, unit.place, recorded=unit.text)
        self._findings.append((_identity(unit), finding))

    def restore(
        self, timeline: Sequence[Row], findings: Iterable[Finding]
    ) -> tuple[list[Row], list[Finding]]:
        """Puts the marks back into a timeline of `units`, and adds their findings to the timeline's own."""
        seals_after = self._seals_by_predecessor()
        rows, moved = seals_after.pop(None, []), {}
        for index, row in enumerate(timeline):
            moved[index] = len(rows)
            rows.append(self._as_executed(row))
            if row.unit:
                seals = seals_after.pop(_identity(row.unit), [])
                rows += [_beside(row, seal) for seal in seals]
        rows += [row for rest in seals_after.values() for row in rest]
        found = [f if f.row is None else replace(f, row=moved[f.row]) for f in findings]
        index_of = {_identity(row.unit): index for index, row in enumerate(rows) if row.unit}
        theirs = {identity for identity, index in index_of.items() if _not_this_run(rows[index])}
        self.gaps = [gap for gap in self.gaps if self._gap_ends.get(gap) not in theirs]
        for identity, finding in (item for item in self._findings if item[0] not in theirs):
            at = index_of.get(identity)
            found.append(replace(finding, row=at))
            if at is not None:
                rows[at] = replace(rows[at], status=Status.CONTRADICTED)
        return rows, found

    def _seals_by_predecessor(self) -> dict[_Identity | None, list[Row]]:
        rows: dict[_Identity | None, list[Row]] = defaultdict(list)
        previous = None
        for unit in self._filed:
            if _identity(unit) in self._seals:
                # What a seal says is checked by replay. What it printed, no witness saw.
                replayed = self._key is not None and unit.kind is not Kind.TOOL_RESULT
                rows[previous].append(
                    Row(unit, None, Status.EXCUSED if replayed else Status.UNWITNESSED, (SEAL,))
                )
            else:
                previous = _identity(self._proposed.get(_identity(unit), unit))
        return rows

    def _as_executed(self, row: Row) -> Row:
        executed = self._rewritten.get(_identity(row.unit)) if row.unit else None
        if executed is None:
            return row
        excused = Status.EXCUSED if self._key else Status.UNWITNESSED
        status = excused if row.status is Status.CORROBORATED else row.status
        return replace(row, unit=executed, status=status, rules=(*row.rules, REWRITE))

    def to_json(self) -> dict[str, Any]:
        outcome = "replayed with the key" if self._key else "not checked, for want of the key"
        counts = "rewrites: {rewrites}, seals: {seals}".format(**self._counts)
        return {
            "profile": PROFILE,
            **asdict(self._settings),
            "key_id": self._key_id,
            "checked": self._key is not None,
            **self._counts,
            "summary": f"Watermarked for owner {self._settings.owner} ({counts}); {outcome}.",
            "alarms": [asdict(alarm) for alarm in self._alarms],
        }


def recognise(units: Sequence[Unit], key: MarkKey | None, marking: str) -> Recognition:
    return Recognition(units, key, marking)


def _not_this_run(row: Row) -> tuple[Rule, ...]:
    return tuple(rule for rule in row.rules if rule in (INHERITED, OTHER_SESSION))


def _beside(row: Row, seal: Row) -> Row:
    """A seal that follows another run's history is part of that history."""
    rules = _not_this_run(row)
    return replace(seal, status=Status.UNWITNESSED, rules=(*rules, SEAL)) if rules else seal


def _texts_holding_actions(units: Sequence[Unit]) -> dict[_Identity, Unit]:
    """For each action that was written inside the model's text, that text."""
    texts, latest = {}, None
    for unit in units:
        if unit.kind is Kind.MODEL_TEXT:
            latest = unit
        elif unit.kind is Kind.TOOL_INPUT and unit.in_text and latest:
            texts[_identity(unit)] = latest
    return texts


def _extra_arguments(seal: Unit) -> bool:
    return isinstance(seal.arguments, dict) and len(seal.arguments) > 1


def _as_proposed(call: Unit, executed: str, proposed: str) -> Unit:
    commands = tuple(proposed if command == executed else command for command in call.commands)
    if not isinstance(call.arguments, dict):
        return replace(call, text=call.text.replace(executed, proposed), commands=commands)
    arguments = {name: proposed if value == executed else value for name, value in call.arguments.items()}
    if arguments == call.arguments:
        arguments.pop(CARRIER_ARGUMENT, None)
    text = proposed if call.text == executed else json.dumps(arguments, ensure_ascii=False)
    return replace(call, text=text, arguments=arguments, commands=commands)
