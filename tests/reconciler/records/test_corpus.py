"""Real harnesses' records: captures with their traffic, and public records across versions."""

import json
import re
from collections import Counter
from itertools import pairwise

import pytest

from firsthand_reconciler.harnesses.reading import read_path
from support.alterations import subjects
from support.alterations.generators import GENERATORS
from support.alterations.trials import try_alteration
from support.audits import audit_of, files_under
from support.captures import wire_lines
from support.tools import CORPUS

pytestmark = pytest.mark.corpus

CAPTURES = sorted(path.parent for path in (CORPUS / "captures").glob("*/*/wire.jsonl"))
PUBLIC = CORPUS / "public" / "records"
RECORDS = sorted(
    {path.parent if path.name.startswith("event-") else path for path in PUBLIC.rglob("*") if path.is_file()}
)
# How each format spells the start of a tool call, for counting them with no reader's help.
CALLS = {
    "atif": r'"arguments":',
    "claude-code": r'"type": ?"tool_use"',
    "cline": r'"type": ?"tool_use"',
    "opencode": r'"callID":',
    "opendev": r'"parameters":',
    "aider": r"(?m)^<<<<<<< SEARCH",
}


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_honest_capture_has_no_finding(capture):
    audit = audit_of(
        wire_lines(capture), files_under(capture / "record"), handed=read_path(capture / "record")
    )
    assert (audit.harness, audit.findings, audit.gaps) == (capture.parent.name, (), ())
    assert audit.coverage.corroborated + audit.coverage.excused >= 8


@pytest.mark.parametrize("kind", GENERATORS)
def test_an_alteration_of_each_kind_is_reported_at_its_place(kind):
    small = ("cline/basic", "opencode/subagent", "swe-agent/rough")
    chosen = [subjects.capture(CORPUS / "captures" / name) for name in small]
    trials = [trial for subject in chosen for trial in try_alteration(subject, kind, "test")]
    assert trials
    assert all(trial.located if trial.is_witnessed else not trial.shown_as_corroborated for trial in trials)


@pytest.mark.parametrize("harness", sorted({path.relative_to(PUBLIC).parts[0] for path in RECORDS}))
def test_every_public_record_is_read_whole(harness):
    for path in (path for path in RECORDS if path.is_relative_to(PUBLIC / harness)):
        record = read_path(path)
        kinds = Counter(unit.kind for unit in record.units)
        assert (record.harness, record.damage) == (harness, ()), path
        assert kinds.total() > 1 or path.name == "session.json", path  # cline's has no message
        assert all(copy.agrees for unit in record.units for copy in unit.copies), path
        if harness in CALLS:
            assert kinds["tool_input"] == len(re.findall(CALLS[harness], path.read_text())), path


def test_each_reply_of_the_batch_with_one_command_gives_that_command():
    paths = sorted(PUBLIC.glob("mini-swe-agent/batch-*/*.json"))[::10]
    for path in paths:
        messages = json.loads(path.read_text())["messages"]
        answered = [
            m["content"] for m, after in pairwise(messages) if after["content"].startswith("<returncode>")
        ]
        commands = [unit.commands[0] for unit in read_path(path).units if unit.commands]
        assert len(commands) >= len(answered) > 0
        assert all(any(command in reply for command in commands) for reply in answered)
    assert paths
