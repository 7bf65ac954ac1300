"""Audits altered and honest records, beside two simpler checks."""

import hashlib
import json
import random
from dataclasses import dataclass

from firsthand_proto.verify import Verification
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.reconcile import reconcile
from support.alterations.generators import GENERATORS
from support.alterations.sheets import Sheet

MODES = ("from the start", "after filing")


@dataclass(frozen=True)
class Trial:
    subject: str
    harness: str
    kind: str
    mode: str
    seed: str
    is_witnessed: bool
    reported: bool
    unexplained: bool  # exit 3: nothing conflicts, and the audit does not pass it
    located: bool
    shown_as_corroborated: bool
    by_hash_chain: bool
    by_forward_query: bool


def try_alteration(subject, kind, seed):
    """One alteration, audited in both modes."""
    sheet = Sheet(subject.files)
    alteration = GENERATORS[kind](sheet, subject, random.Random(f"{subject.name} {kind} {seed}"))
    altered = sheet.save()
    if alteration is None or altered == subject.files:
        return []
    labels = {label for cell in alteration.cells for label in cell.labels}
    honest = {row.unit.text for row in subject.honest.timeline if row.unit}
    honest |= {copy.text for row in subject.honest.timeline if row.unit for copy in row.unit.copies}
    by_forward_query = _forward_only(subject, altered)
    trials = []
    for mode, filed in zip(MODES, (altered, subject.files), strict=True):
        audit = subject.audit(filed, None if filed is altered else altered)
        vouched = [
            row.unit for row in audit.timeline if row.unit and row.status in ("corroborated", "excused")
        ]
        trials.append(
            Trial(
                subject.name,
                subject.honest.harness,
                kind,
                mode,
                seed,
                alteration.is_witnessed,
                reported=audit.verdict == "contradicted",
                unexplained=audit.verdict == "incomplete",
                located=any(f.place and (f.place.file, f.place.entry) in labels for f in audit.findings),
                shown_as_corroborated=any({u.text, *(c.text for c in u.copies)} - honest for u in vouched),
                by_hash_chain=_chain(filed) != _chain(altered),
                by_forward_query=by_forward_query,
            )
        )
    return trials


def false_alarms(subject):
    """Whether each of the three checks objects to the honest record: as filed, and saved again."""
    saved = {f"moved/{name}": _saved_again(data) for name, data in subject.original.items()}
    for handed in (None, saved):
        audit = reconcile(subject.evidence, Verification(), handed and read_files(handed))
        yield {
            "firsthand": audit.verdict != "corroborated",
            "hash chain": _chain(handed or subject.original) != _chain(subject.original),
            "forward only": _lacks_some(audit),
        }


def _saved_again(data):
    if data.startswith(b"SQLite") or not data:
        return data
    try:
        data = json.dumps(json.loads(data), indent=4, sort_keys=True).encode()
    except ValueError:
        data = data.replace(b"\r\n", b"\n")
    return b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")


def _chain(files):
    """A hash chain over the record's own bytes, kept by whoever files it."""
    head = b""
    for _, data in sorted(files.items()):
        head = hashlib.sha256(head + data).digest()
    return head


def _forward_only(subject, files):
    """Asks only whether each witnessed unit is somewhere in the record. It is told which were there before."""
    held = {unit.text for unit in read_files(files).units}
    return any(row.unit.text not in held for row in subject.honest.timeline if row.unit and row.witnessed)


def _lacks_some(audit):
    """The same question with no clean copy and no rules: is every reply, call and result there verbatim?"""
    steps = [
        row
        for row in audit.timeline
        if row.witnessed and row.witnessed.kind in ("model_text", "tool_input", "tool_result")
    ]
    return any(
        row.unit is None or (row.status != "corroborated" and row.unit.text != row.witnessed.text)
        for row in steps
    )
