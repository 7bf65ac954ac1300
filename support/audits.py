"""Audits of runs that are built in memory from traffic and a record's files."""

import json
from dataclasses import replace
from pathlib import Path

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from firsthand_proto.verify import Verification
from firsthand_reconciler.description.harness import Habits, Rules
from firsthand_reconciler.description.table import read_table
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.reconcile import reconcile, strictly
from support.captures import append_lines
from support.chains import MemoryRun


def files_under(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def as_files(record):
    """A mapping of names to bytes as it is; any other value as one JSON file."""
    if isinstance(record, dict) and record and all(isinstance(data, bytes) for data in record.values()):
        return record
    return {"record.json": json.dumps(record, indent=2).encode()}


def run_of(lines, *versions, baseline=None, header=(), version=None, **facts):
    """`lines` are as in a capture's wire.jsonl. Each version is the whole record at one moment."""
    run = MemoryRun(**facts)
    append_lines(run.chain(Standing.MODEL), lines)
    if version:
        run.chain(Standing.HARNESS).append("launch", json.dumps({"v": 1, "version": version}).encode())
    bodies = BodyWriter(run.chain(Standing.HARNESS))
    for path, data in as_files(baseline).items() if baseline else ():
        bodies.append("record.baseline", {"v": 1, "path": path}, data)
    for files in versions:
        for path, data in as_files(files).items():
            bodies.append("record.file", {"v": 1, "path": path, **dict(header)}, data)
    return run


def audit_of(lines, *versions, handed=None, verification=None, strict=False, rules="", **more):
    record = handed if handed is None or hasattr(handed, "units") else read_files(as_files(handed))
    evidence = run_of(lines, *versions, **more).evidence()
    described = Rules(read_table(rules.encode(), Habits, "rules"), "rules.toml", "0" * 64) if rules else None
    audit = reconcile(evidence, verification or Verification(), record, rules=described)
    # These runs have no environment witness, so only the record's units can be held to it.
    return strictly(replace(audit, facts=())) if strict else audit


def found(audit):
    """Each finding's kind and entry."""
    return [(str(finding.kind), finding.place and finding.place.entry) for finding in audit.findings]
