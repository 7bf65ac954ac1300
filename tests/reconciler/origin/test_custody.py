import json

import pytest

from firsthand import Lineage
from firsthand_reconciler.origin import commitments
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.custody import combine
from support.chains import MemoryChain
from support.origins import RELAY, ask, router, told, write_archive

HONEST = {"B:1": "A:1", "T:1": "B:2"}


class Registry:
    """Records each agent in a chain of its own, or all in one."""

    def __init__(self, rows, adoptions=HONEST, *, shared=True, keep_code=False):
        self.chains = {}
        lineage = Lineage(self, keep_code=keep_code)
        for label, created, code in rows:
            agent, version = label.split(":")
            writer = "registry" if shared else agent.lower()
            self.chain = self.chains.setdefault(writer, MemoryChain(writer=writer))
            lineage.version(agent, version, code, created=created)
            if label in adoptions:
                lineage.adoption(agent, version, source=adoptions[label].split(":"))

    def emit(self, kind, payload):
        self.chain.append(kind, json.dumps(payload).encode())

    def flush(self):
        self.chain.flush()

    def ask(self, folder, rows, target="T:2", **options):
        heard = commitments.Testimony()
        for chain in self.chains.values():
            heard.read(chain.events)
        archived = read_archives([write_archive(folder / "archive.jsonl", rows)]) if rows else []
        return ask(combine(archived, heard, "route", **options), target)


def findings(answer):
    return [(str(finding.ref), finding.kind) for finding in answer.findings]


def changed(label, *, created=None, code=None):
    return [(row[0], created or row[1], code or row[2]) if row[0] == label else row for row in RELAY]


@pytest.mark.parametrize(("shared", "basis"), [(True, "one signed chain"), (False, "operator's word")])
def test_an_honest_ledger_has_no_findings_and_says_what_order_rests_on(tmp_path, shared, basis):
    answer = Registry(RELAY, shared=shared, keep_code=True).ask(tmp_path, [])
    assert (told(answer), findings(answer)) == (("external", "A:1"), [])
    assert basis in answer.hops[-1].evidence


@pytest.mark.parametrize("to_the_ledger_too", [False, True])
def test_ledger_order_overrides_a_forged_date(tmp_path, to_the_ledger_too):
    forged = changed("B:1", created=5)
    answer = Registry(forged if to_the_ledger_too else RELAY, {}).ask(tmp_path, forged)
    assert (told(answer), findings(answer)) == (("external", "A:1"), [("B:1", "backdated")])


@pytest.mark.parametrize("adoptions", [HONEST, {}])
def test_a_withheld_source_is_named(tmp_path, adoptions):
    answer = Registry(RELAY, adoptions).ask(tmp_path, [row for row in RELAY if row[0][0] != "A"])
    assert answer.status == "incomplete"
    assert "A:1" in [str(remark.ref) for remark in answer.missing]
    assert ("A:1", "withheld") in findings(answer)


def test_the_ledgers_copy_can_stand_in(tmp_path):
    rest = [row for row in RELAY if row[0][0] != "A"]
    assert told(Registry(RELAY, keep_code=True).ask(tmp_path, rest, recover=True)) == ("external", "A:1")


def test_a_withheld_version_that_is_too_late_to_matter_is_only_a_finding(tmp_path):
    answer = Registry([*RELAY, ("Z:0", 99, router())]).ask(tmp_path, RELAY)
    assert (told(answer), findings(answer)) == (("external", "A:1"), [("Z:0", "withheld")])


@pytest.mark.parametrize(("keep_code", "status"), [(True, "external"), (False, "incomplete")])
def test_a_cleaned_archive_is_a_finding(tmp_path, keep_code, status):
    answer = Registry(RELAY, keep_code=keep_code).ask(tmp_path, changed("A:1", code=router()))
    assert (answer.status, findings(answer)) == (status, [("A:1", "altered")])


@pytest.mark.parametrize("scapegoat", ["X:1", "B:0", "B:1"])
def test_a_claim_is_checked_and_not_believed(tmp_path, scapegoat):
    answer = Registry(RELAY, {**HONEST, "A:1": scapegoat}).ask(tmp_path, RELAY)
    assert (told(answer), findings(answer)) == (("external", "A:1"), [("A:1", "false_adoption")])


def test_adoptions_settle_what_archives_leave_open(tmp_path):
    twins = [("X:0", 0.5, router("aaaaaa", True, "helper")), *RELAY[1:4], *RELAY[5:]]
    assert told(Registry(twins, {}).ask(tmp_path, twins)) == ("ambiguous", "A:1", "X:0")
    assert told(Registry(twins).ask(tmp_path, twins)) == ("external", "A:1")


def test_a_version_slipped_into_an_archive_cannot_take_the_blame(tmp_path):
    answer = Registry(RELAY).ask(tmp_path, [*RELAY, ("X:9", 0.5, router("aaaaaa", True))])
    assert answer.origin is None or str(answer.origin) == "A:1"
    assert "no commitment to X:9" in answer.notes[-1]


def test_an_unreadable_event_leaves_the_answer_incomplete(tmp_path):
    registry = Registry(RELAY)
    registry.emit(commitments.VERSION, {"agent": "Q", "version": 1, "format": 2})
    assert registry.ask(tmp_path, RELAY).status == "incomplete"
