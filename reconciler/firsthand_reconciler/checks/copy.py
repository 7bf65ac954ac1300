"""The copy check: is the record handed in today the one that the ledger copied while it was written?

Entries are compared as values, so a record may be renamed, moved, indented or saved with other line ends.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from posixpath import basename

from firsthand_reconciler.checks.filing import Filing
from firsthand_reconciler.records.record import Document, Entry, Record
from firsthand_reconciler.records.values import canonical
from firsthand_reconciler.result import Check, Finding, Lie
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Kind, Place, Unit

Where = tuple[str, str]  # a file and an entry


def where(place: Place) -> Where:
    return place.file, place.entry


@dataclass
class CopyCheck:
    findings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    later: set[Where] = field(default_factory=set)  # appended by a later session
    foreign: set[Where] = field(default_factory=set)  # other sessions' files, or the chats before this one
    is_partial: bool = False  # only some of the files were handed in


def check_copy(filing: Filing, filed: Record, handed: Record) -> CopyCheck:
    check = CopyCheck()
    pairs = _pair_documents(filed.documents, handed.documents)
    for old, new in pairs:
        _Comparison(check, filing, handed, old, new).run()
    for old in (d for d in filed.documents if d.entries and all(d is not pair[0] for pair in pairs)):
        if handed.is_one_file and pairs:
            check.is_partial = True
            check.remarks.append(f"{old.name} was not handed in, so the ledger's copy of it was used.")
        else:
            check.findings.append(
                _finding(filing, f"{old.name} was filed, and is gone.", None, old.entries[0])
            )
    others = [d for d in handed.documents if d.entries and all(d is not pair[1] for pair in pairs)]
    for added in [] if check.later else _added_sub_agents(others, filed, handed):
        others.remove(added)
        message = "This sub-agent's session was added after the record was filed."
        check.findings.append(_finding(filing, message, added.entries[0], None))
    check.foreign |= {where(entry.place) for document in others for entry in document.entries}
    if others:
        names = ", ".join(document.name for document in others[:3]) + (", …" if len(others) > 3 else "")
        check.remarks.append(f"Not of this run, and not checked: {names} ({len(others)} in all).")
    return check


def _added_sub_agents(others: list[Document], filed: Record, handed: Record) -> list[Document]:
    roots = {unit.session.partition("/")[0] for unit in filed.units} if filed.dialect.resumable else set()
    children = (
        unit for unit in handed.units if "/" in unit.session and unit.session.partition("/")[0] in roots
    )
    places = {where(unit.place) for unit in children}
    return [
        document for document in others if any(where(entry.place) in places for entry in document.entries)
    ]


def _keys(entries: Sequence[Entry]) -> list[str]:
    return [canonical(entry.value) for entry in entries]


def _pair_documents(filed: Sequence[Document], handed: Sequence[Document]) -> list[tuple[Document, Document]]:
    """By what they have in common, and then by name."""
    if len(filed) == len(handed) == 1:
        return [(filed[0], handed[0])]
    holders: dict[str, list[int]] = defaultdict(list)
    for j, document in enumerate(handed):
        for key in set(_keys(document.entries)):
            holders[key].append(j)
    scores = []
    for i, document in enumerate(filed):
        shared = Counter(j for key in set(_keys(document.entries)) for j in holders.get(key, ()))
        for j, other in enumerate(handed):
            same_name = basename(other.name) == basename(document.name)
            if shared[j] or same_name:
                scores.append(
                    (shared[j] / max(1, len(document.entries)), same_name, other.name == document.name, i, j)
                )
    pairs: dict[int, int] = {}
    for *_, i, j in sorted(scores, key=lambda score: (score[1] and score[0] > 0.5, *score), reverse=True):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return [(filed[i], handed[j]) for i, j in sorted(pairs.items())]


class _Comparison:
    def __init__(
        self, check: CopyCheck, filing: Filing, handed: Record, old: Document, new: Document
    ) -> None:
        self._check, self._filing, self._handed = check, filing, handed
        self._old, self._new = list(old.entries), list(new.entries)
        self._may_follow_others = old.name in filing.appended_to

    def run(self) -> None:
        ours, theirs = _keys(self._old), _keys(self._new)
        if self._may_follow_others and ours and ours[0] in theirs:
            start = theirs.index(ours[0])
            self._check.foreign |= {where(entry.place) for entry in self._new[:start]}
            self._new, theirs = self._new[start:], theirs[start:]
        pairs = common(ours, theirs)
        if ours and theirs and not pairs:
            self._report("This is not the record that was filed.", self._new[0], self._old[0])
            return
        stretches = list(holes(pairs, len(ours), len(theirs)))
        resumed = bool(stretches) and self._is_later_session(*stretches[-1])
        for gone, added in stretches[:-1] if resumed else stretches:
            old = [self._old[i] for i in gone if not (resumed and self._old[i].volatile)]
            new = [self._new[j] for j in added if not (resumed and self._new[j].volatile)]
            self._changes(old, new, self._new[min(added.stop, len(self._new) - 1)] if self._new else None)

    def _is_later_session(self, gone: range, added: range) -> bool:
        """New entries at the end, which open as a session does and take back nothing."""
        dialect = self._handed.dialect
        if gone or added.stop < len(self._new) or not added.start or not dialect.resumable:
            return False
        places = {where(self._new[j].place) for j in added} - {where(self._new[added.start - 1].place)}
        units = [unit for unit in self._handed.units if where(unit.place) in places]
        earlier = {unit.session for unit in self._handed.units if where(unit.place) not in places}
        if not dialect.resumes_in_place and any(unit.session in earlier for unit in units):
            return False
        if (
            not places
            or not _opens_session(units)
            or any(
                not copy.agrees and places & {where(copy.place), where(unit.place)}
                for unit in self._handed.units
                for copy in unit.copies
            )
        ):
            return False
        self._check.later |= places
        return True

    def _changes(self, old: list[Entry], new: list[Entry], following: Entry | None) -> None:
        for before, after in zip_longest(old, new):
            if before and after:
                self._report("This entry was changed after it was filed.", after, before)
            elif after:
                self._report("This entry was added after the record was filed.", after, None)
            else:
                message = f"The entry that was filed as {before.place} was removed from here."
                self._report(message, None, before, following)

    def _report(self, message: str, new: Entry | None, old: Entry | None, near: Entry | None = None) -> None:
        self._check.findings.append(_finding(self._filing, message, new, old, near, self._old[:1]))


def _opens_session(units: list[Unit]) -> bool:
    first = next((unit for unit in units if unit.kind is not Kind.NOTE), None)
    return first is None or first.kind in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT)


def _finding(
    filing: Filing,
    message: str,
    new: Entry | None,
    old: Entry | None,
    near: Entry | None = None,
    peers: Sequence[Entry] = (),
) -> Finding:
    shown, filed = new or near or old, old or next(iter(peers), None)
    event = filing.events.get(filed.place.file) if filed else None
    return Finding(
        Check.COPY,
        Lie.EDITED_AFTER_FILING,
        message,
        shown.place if shown else None,
        event,
        _text(new),
        _text(old),
    )


def _text(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    return (
        entry.value
        if isinstance(entry.value, str)
        else json.dumps(entry.value, ensure_ascii=False, sort_keys=True)
    )
