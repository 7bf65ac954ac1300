"""The honest runs that are altered: captures, and bundles of live runs."""

from dataclasses import dataclass
from functools import cached_property

from firsthand.auditing.evidence import load
from firsthand_proto.events import END, Standing
from firsthand_proto.payloads import BodyWriter, read_bodies
from firsthand_proto.verify import Verification
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.reconcile import reconcile
from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.wire import exchanges
from support.alterations.sheets import Sheet
from support.audits import files_under, run_of
from support.captures import wire_lines
from support.chains import MemoryRun


@dataclass
class Subject:
    name: str
    evidence: object
    original: dict  # the files as the harness wrote them
    is_whole: bool = True  # the record holds this run alone, so that all of it may be altered

    @cached_property
    def files(self):
        """Saved as an altered record is, so that the two differ in the alteration alone."""
        files = self.original
        if any(name.endswith("opencode.db") for name in files):
            files = {name: data for name, data in files.items() if name.endswith("opencode.db")}
        return Sheet(files).save()

    @cached_property
    def honest(self):
        return self.audit(self.files)

    @property
    def is_fork(self):
        return any(excuse.rule.name.startswith("inherited") for excuse in self.honest.excused)

    @cached_property
    def witnessed(self):
        """Every string on the wire, straight from the parsed traffic: no reader has a say in this."""
        found = set()
        for exchange in exchanges(self.evidence.events(Standing.MODEL)):
            for item in {*exchange.sent, *exchange.reply}:
                inner = parsed(item.text) if item.kind in ("tool_input", "tool_result") else None
                texts = [item.text, *(leaf for leaf in leaves(inner) if isinstance(leaf, str))]
                found |= {(item.kind, text.strip()) for text in texts}
        return found

    def audit(self, filed, handed=None):
        """With the model witness alone, so that the environment witness gets no credit."""
        run = MemoryRun(harness=self.evidence.manifest.harness)
        for event in self.evidence.events(Standing.HARNESS):
            if event.kind == "launch":
                run.chain(Standing.HARNESS).append(event.kind, event.payload)
        for event in self.evidence.events(Standing.MODEL):
            if event.kind != END:
                run.chain(Standing.MODEL).append(event.kind, event.payload)
        bodies = BodyWriter(run.chain(Standing.HARNESS))
        for path, data in filed.items():
            bodies.append("record.file", {"v": 1, "path": path}, data)
        return reconcile(run.evidence(), Verification(), handed and read_files(handed))


def capture(folder):
    files = files_under(folder / "record")
    return Subject(f"{folder.parent.name}/{folder.name}", run_of(wire_lines(folder), files).evidence(), files)


def captures(folder):
    return (capture(wire.parent) for wire in sorted(folder.glob("*/*/wire.jsonl")))


def bundles(folder):
    for path in sorted(folder.rglob("bundle.zip")):
        evidence = load(path, path.with_name("trust.json")).evidence
        bodies = list(read_bodies(evidence.events(Standing.HARNESS)))
        files = {body.header["path"]: body.data for body in bodies if body.event.kind == "record.file"}
        inherits = any(body.event.kind == "record.baseline" and body.data for body in bodies)
        yield Subject(path.parent.relative_to(folder).as_posix(), evidence, files, not inherits)
