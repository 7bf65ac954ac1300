"""The page of harnesses, from their folders."""

from collections.abc import Iterator

from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.harnesses.registry import harnesses
from scripts.reference.markdown import names, table
from scripts.reference.rules import rules_in, rules_table

_OPENING = """\
This page says where Firsthand finds each harness's record, which versions were tested, and what it does not compare.
A version is tested if its runs against a scripted model were audited. For no harness are titles, ciphertext or the side
files of long outputs compared. The rules here come on top of [those for every format](rules.md)."""


def page() -> Iterator[str]:
    """Its paragraphs."""
    yield "# Harnesses"
    yield _OPENING
    for name, harness in harnesses().items():
        if harness.plugin is None:
            yield f"## {name}"
            yield harness.description.about.strip()
            yield table(("", ""), ((label, text) for label, text in _facts(harness.description) if text))
            yield rules_table(rules_in(harness.package))


def _facts(described: Description) -> Iterator[tuple[str, str]]:
    program, record = described.program, described.record
    if program:
        yield "Command", names(program.commands)
        yield "Tested versions", ", ".join(program.tested)
    if record.folder:
        yield "Record", f"{names(record.files)} in `{record.folder}`"
    yield "Its own hosts", names(host.name for host in described.network.host)
    yield "Its own files", names(state.path for state in described.state)
    yield "Side calls", ", ".join(dict.fromkeys(call.purpose for call in described.side_call))
