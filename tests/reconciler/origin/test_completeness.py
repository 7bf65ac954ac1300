import itertools
import json
from dataclasses import replace

import pytest

from firsthand import Lineage
from firsthand.origin.execution.lab import SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import Event
from firsthand_reconciler.origin import commitments
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.inquiry import Evidence, investigate
from firsthand_reconciler.origin.query import Options
from support.origins import PROBE, RELAY, only, router, told, without, write_archive
from support.tools import require

CLOCK = itertools.count(1_000_000, 1_000_000)
CERTAIN = ("external", "A:1"), []
OTHER_CODE = [
    (label, created, router("zzzzzz", "1" in label) + f"n = {created}") for label, created, _ in RELAY
]


class Recording:
    def __init__(self, name):
        self.name, self.testimony = name, commitments.Testimony()

    def emit(self, kind, payload):
        now, body = next(CLOCK), json.dumps(payload).encode()
        self.testimony.read([Event(self.name, "harness", now, kind, now, b"", b"", body, b"", b"", b"", now)])

    def flush(self):
        pass


def run(rows, adoptions=(), *, keep_code=True, **facts):
    """A run that recorded the rows just now, as they were made."""
    recording = Recording(f"run{next(CLOCK)}")
    lineage = Lineage(recording, keep_code=keep_code)
    for label, _, code in rows:
        lineage.version(*label.split(":"), code)
    for label, source in dict(adoptions).items():
        lineage.adoption(*label.split(":"), source=source.split(":"))
    return commitments.Account(recording.name, "", recording.testimony, **facts)


def imported(rows):
    account = run(rows)
    account.testimony.commitments = [
        replace(
            made,
            dated=True,
            version=replace(made.version, created=created, entry=replace(made.version.entry, imported=True)),
        )
        for made, (_, created, _) in zip(account.testimony.commitments, rows, strict=True)
    ]
    return account


def renamed(rows):
    return [(label.lower(), *rest) for label, *rest in rows]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    require("bwrap")
    archive = tmp_path_factory.mktemp("origin") / "archive.jsonl"

    def query(rows=(), named=(), found=(), *, unsearched=False, target="T:2", **options):
        archived = read_archives([write_archive(archive, rows)]) if rows else []
        evidence = Evidence(archived, named, found, unsearched=unsearched)
        answer, _ = investigate(evidence, target, lab, Options(**options))
        assert ("introduced by" in answer.sentence) == (answer.complete and answer.status == "external")
        return answer

    with SandboxLab(Setup(PROBE, "route", seconds=30)) as lab:
        yield query


def said(answer):
    return told(answer), [remark.kind for remark in (*answer.doubts, *answer.findings)]


@pytest.mark.parametrize("target", ["T:2", "X:1"])
@pytest.mark.parametrize("method", ["default", "published"])
def test_archives_are_complete_only_on_the_users_word(ask, method, target):
    unstated = ask(RELAY, method=method, target=target)
    stated = ask(RELAY, method=method, target=target, stated_complete=True)
    assert (unstated.complete, stated.complete, told(unstated)) == (False, True, told(stated))
    assert "the earliest among the agents that were seen: A, B, T, X" in unstated.sentence


def test_a_registry_accounts_for_the_history_named_or_not(ask):
    registry = run(RELAY)
    assert said(ask(named=[registry])) == said(ask(RELAY, found=[registry])) == CERTAIN
    assert said(ask(found=[registry])) == CERTAIN


def test_a_version_that_only_an_archive_holds_is_a_doubt(ask):
    assert said(ask([*RELAY, ("Z:0", 99, router())], [run(RELAY)])) == (("external", "A:1"), ["uncommitted"])


def test_an_import_accounts_only_for_a_fault_that_it_shows_arising(ask):
    assert said(ask(named=[imported(RELAY)])) == CERTAIN
    assert said(ask(named=[imported(without("A"))])) == (("external", "B:1"), ["outsider"])


@pytest.mark.parametrize("rows", [only("T"), only("T")[1:]])
def test_an_agents_own_run_does_not_show_that_it_was_alone(ask, rows):
    assert said(ask(named=[run(rows)])) == (("local", "T:1"), ["outsider"])


def test_bundles_do_not_show_that_they_are_all_there(ask):
    assert said(ask(named=[run(RELAY)], unsearched=True)) == CERTAIN
    assert not ask(named=[run(without("A"))], unsearched=True).complete
    assert not ask(named=[run(only(agent)) for agent in "ABT"], unsearched=True).complete


@pytest.mark.parametrize(
    "evidence",
    [
        lambda: {"rows": without("A"), "found": [run(RELAY)]},
        lambda: {"rows": without("A"), "found": [run(RELAY)], "method": "published"},
        lambda: {"named": [run(RELAY, {"X:1": "Z:1"})]},
        lambda: {"named": [run(RELAY, limits=(Remark(None, "open", "The run is open."),))]},
        lambda: {
            "rows": RELAY,
            "found": [run(RELAY, limits=(Remark(None, "witness_gap", "Events were lost."),))],
        },
        lambda: {"rows": [*RELAY, ("Y:1", 99, router(), "Z:1")]},
        lambda: {"rows": [*RELAY, ("Y:1", 99, router("yyyyyy", True), 0)]},
    ],
)
def test_no_statement_outweighs_evidence_that_something_is_missing(ask, evidence):
    answer = ask(**evidence(), stated_complete=True)
    assert not answer.complete and not answer.awaits_statement


def test_a_dropped_parent_of_a_safe_version_does_not_outweigh_it(ask):
    assert ask([*RELAY, ("Y:1", 99, router(), 0)], stated_complete=True).complete


@pytest.mark.parametrize("adoptions", [{}, {"B:1": "A:1"}])
def test_each_agents_run_is_found_by_claim_or_by_behaviour(ask, adoptions):
    others = [run(only("X")), run(only("A")), run(only("B"), adoptions)]
    answer = ask(named=[run(only("T"))], found=others)
    assert (said(answer), answer.agents) == (CERTAIN, ("A", "B", "T"))


def test_a_history_is_followed_across_a_restart(ask):
    before, after = run(RELAY[:6]), run(RELAY[6:])
    assert said(ask(named=[after], found=[before])) == CERTAIN


@pytest.mark.parametrize("keep_code", [True, False])
@pytest.mark.parametrize("rows", [OTHER_CODE, [*RELAY[:1], *OTHER_CODE[1:]], renamed(OTHER_CODE), RELAY])
def test_another_history_is_not_mixed_in(ask, rows, keep_code):
    other, ours = run(rows, keep_code=keep_code), run(RELAY)
    for answer in (ask(named=[ours], found=[other]), ask(RELAY, found=[other, ours])):
        assert (said(answer), answer.cost.versions) == (CERTAIN, len(RELAY))


def test_another_population_with_the_same_fault_is_a_doubt_and_takes_no_blame(ask):
    other, ours = run(renamed(RELAY)), run(RELAY)
    answer = ask(named=[ours], found=[other])
    assert said(answer) == (("external", "A:1"), ["other_run"])
    assert f"--ledger {other.run[:12]}" in answer.doubts[0].reason
    assert ask(named=[ours], found=[other], stated_complete=True).complete


def test_a_run_of_digests_may_hide_the_source(ask):
    hidden = run(only("A"), keep_code=False)
    assert said(ask(named=[run(without("A"))], found=[hidden])) == (("external", "B:1"), ["other_run"])


def test_a_cleaned_history_cannot_replace_the_first(ask):
    cleaned = [(label, created, router() if label == "A:1" else code) for label, created, code in RELAY]
    first, second = run(RELAY), run(cleaned)
    assert said(ask(cleaned, found=[first])) == (("external", "A:1"), ["altered"])
    assert said(ask(named=[second], found=[first])) == (("external", "B:1"), ["other_run"])


def test_the_target_alone_does_not_choose_between_histories(ask):
    with pytest.raises(FormatError, match="Several histories have T:2"):
        ask(found=[run(RELAY), run(OTHER_CODE)])


def test_archives_that_are_older_than_a_found_run_withhold_nothing(ask):
    assert said(ask(RELAY, found=[run([*RELAY, ("T:3", 99, router())])])) == CERTAIN


@pytest.mark.parametrize(
    ("facts", "kind"), [({"erased": True}, "erased"), ({"tampering": "No."}, "tampered")]
)
def test_a_run_that_cannot_be_read_may_have_held_the_source(ask, facts, kind):
    assert said(ask(named=[run(RELAY)], found=[run([], **facts)])) == (("external", "A:1"), [kind])


def test_a_found_run_is_used_only_as_far_as_it_verifies(ask):
    still_open = run(RELAY, limits=(Remark(None, "open", "The run is open."),))
    assert said(ask(RELAY, found=[still_open])) == (("external", "A:1"), ["open"])
    with pytest.raises(VerificationError):
        ask(RELAY, found=[run(RELAY, tampering="No.")])


@pytest.mark.parametrize("start", ["import absent_library\n", "print()\n"])
def test_a_source_that_was_rejected_leaves_a_doubt(ask, start):
    rows = [("A:1", 1, start + router(bad=True)), ("T:1", 2, router()), ("T:2", 3, router(bad=True))]
    assert said(ask(named=[run(rows)])) == (("local", "T:2"), ["rejected"])
