"""The copy check: is the record handed in today the one that the ledger copied while it was written?

Entries are compared as values, so a record may be renamed, moved, indented or saved with other line ends.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest

from firsthand_reconciler.checks.documents import pair_documents, spelled
from firsthand_reconciler.checks.filing import Filing
from firsthand_reconciler.checks.withdrawn import withdrawn
from firsthand_reconciler.records.record import Document, Entry, Record
from firsthand_reconciler.result import Check, Finding, Lie
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Kind, Place, Where

_NAMES_SHOWN = 3


@dataclass
class CopyCheck:
    """How the record that was handed in differs from the ledger's copy."""

    findings: list[Finding] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    later: set[Where] = field(default_factory=set)  # appended by a later session
    foreign: set[Where] = field(default_factory=set)  # other sessions' files, or the chats before this one
    is_partial: bool = False  # only some of the files were handed in


def check_copy(filing: Filing, filed: Record, handed: Record) -> CopyCheck:
    """For a copy that was made to the end of the run."""
    check = CopyCheck()
    pairs = pair_documents(filed.documents, handed.documents)
    for i, old in enumerate(filed.documents):
        if i in pairs:
            _Comparison(check, filing, handed, old, handed.documents[pairs[i]]).run()
        elif old.entries and handed.is_one_file and pairs:
            check.is_partial = True
            check.remarks.append(f"{old.name} was not handed in, so the ledger's copy of it was used.")
        elif old.entries:
            place, text = old.entries[0].place, _text(old.entries[0])
            message = f"{old.name} was filed, and is gone."
            check.findings.append(_edit(message, place, filing, place.file, None, text))
    paired = set(pairs.values())
    unpaired = [new for j, new in enumerate(handed.documents) if new.entries and j not in paired]
    _check_new_documents(check, unpaired, filed, handed)
    return check


def check_lagging_copy(filing: Filing, filed: Record, handed: Record) -> CopyCheck:
    """For a copy that stopped early. The record may have gone on, but must hold what was copied."""
    check = check_copy(filing, filed, handed)
    files = {filed.documents[i].name for i in pair_documents(filed.documents, handed.documents)}
    copied = [unit for unit in filed.units if unit.place.file in files or not check.is_partial]
    check.findings = list(withdrawn(copied, handed.units, "when it was last copied", None))
    check.later.clear()
    return check


def _check_new_documents(check: CopyCheck, documents: list[Document], filed: Record, handed: Record) -> None:
    sub_agents = set() if check.later else _entries_of_sub_agents(filed, handed)
    others = []
    for document in documents:
        if sub_agents & _wheres(document.entries):
            first = document.entries[0]
            message = "This sub-agent's session was added after the record was filed."
            check.findings.append(
                Finding(Check.COPY, Lie.EDITED_AFTER_FILING, message, first.place, None, _text(first))
            )
        else:
            others.append(document.name)
            check.foreign |= _wheres(document.entries)
    if others:
        names = ", ".join(others[:_NAMES_SHOWN]) + (", …" if len(others) > _NAMES_SHOWN else "")
        check.remarks.append(f"Not of this run, and not checked: {names} ({len(others)} in all).")


def _entries_of_sub_agents(filed: Record, handed: Record) -> set[Where]:
    """Those of the sub-agents that the sessions of this run started."""
    if not filed.dialect.resumable:
        return set()
    roots = tuple({unit.session.partition("/")[0] + "/" for unit in filed.units})
    return {unit.place.where for unit in handed.units if unit.session.startswith(roots)}


class _Comparison:
    """Of one file or session."""

    def __init__(
        self, check: CopyCheck, filing: Filing, handed: Record, old: Document, new: Document
    ) -> None:
        self._check = check
        self._filing = filing
        self._handed = handed
        self._old = list(old.entries)
        self._new = list(new.entries)
        self._may_follow_others = old.name in filing.appended_to

    def run(self) -> None:
        ours, theirs = spelled(self._old), spelled(self._new)
        if self._may_follow_others and ours and ours[0] in theirs:
            start = theirs.index(ours[0])
            self._check.foreign |= _wheres(self._new[:start])
            self._new, theirs = self._new[start:], theirs[start:]
        pairs = common(ours, theirs)
        if ours and theirs and not pairs:
            self._report(
                "This is not the record that was filed.", self._new[0].place, self._new[0], self._old[0]
            )
            return
        stretches = list(holes(pairs, len(ours), len(theirs)))
        later = self._later_session(*stretches[-1]) if stretches else set()
        self._check.later |= later
        for gone, added in stretches[:-1] if later else stretches:
            self._report_stretch(gone, added, was_resumed=bool(later))

    def _later_session(self, gone: range, added: range) -> set[Where]:
        """New entries at the end, if they open as a session does and take back nothing."""
        is_appended = not gone and added.start > 0 and added.stop == len(self._new)
        if not is_appended or not self._handed.dialect.resumable:
            return set()
        places = _wheres(self._new[added.start :]) - {self._new[added.start - 1].place.where}
        units = [unit for unit in self._handed.units if unit.place.where in places]
        earlier = {unit.session for unit in self._handed.units if unit.place.where not in places}
        if not self._handed.dialect.resumes_in_place and any(unit.session in earlier for unit in units):
            return set()
        opening = next((unit.kind for unit in units if unit.kind is not Kind.NOTE), Kind.USER_TEXT)
        if opening not in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT) or places & self._disagreeing_entries():
            return set()
        return places

    def _disagreeing_entries(self) -> set[Where]:
        entries = set()
        for unit in self._handed.units:
            for copy in unit.copies:
                if not copy.agrees:
                    entries |= {copy.place.where, unit.place.where}
        return entries

    def _report_stretch(self, gone: range, added: range, was_resumed: bool) -> None:
        old, new = self._old[gone.start : gone.stop], self._new[added.start : added.stop]
        if was_resumed:
            old = [entry for entry in old if not entry.volatile]
            new = [entry for entry in new if not entry.volatile]
        for before, after in zip_longest(old, new):
            if before and after:
                self._report("This entry was changed after it was filed.", after.place, after, before)
            elif after:
                self._report("This entry was added after the record was filed.", after.place, after, None)
            else:
                following = self._new[min(added.stop, len(self._new) - 1)] if self._new else before
                message = f"The entry that was filed as {before.place} was removed from here."
                self._report(message, following.place, None, before)

    def _report(self, message: str, place: Place, new: Entry | None, old: Entry | None) -> None:
        filed = old or next(iter(self._old), None)
        file = filed.place.file if filed else ""
        self._check.findings.append(_edit(message, place, self._filing, file, _text(new), _text(old)))


def _wheres(entries: Iterable[Entry]) -> set[Where]:
    return {entry.place.where for entry in entries}


def _edit(message: str, place: Place, filing: Filing, file: str, new: str | None, old: str | None) -> Finding:
    return Finding(Check.COPY, Lie.EDITED_AFTER_FILING, message, place, filing.events.get(file), new, old)


def _text(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    if isinstance(entry.value, str):
        return entry.value
    return json.dumps(entry.value, ensure_ascii=False, sort_keys=True)
