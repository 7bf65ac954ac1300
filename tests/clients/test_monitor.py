"""The monitor against an operator who holds the log's key and serves whatever leaves it likes."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from firsthand.auditing.monitor import Monitor
from firsthand_ledger.anchors.folder import Folder
from firsthand_proto.errors import UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import Opening, SealedHead
from firsthand_proto.statements import Closing, Enrolment, Head, KeyRole, Revocation, Signed, Succession
from firsthand_proto.trust import Trust
from support.logs import LOG_KEY, ORIGIN, MemoryLog

ENROLMENT_KEY, WRITER_KEY, AUDITOR_KEY, STRANGER = (SigningKey.generate() for _ in range(4))
TRUST = Trust(ORIGIN, LOG_KEY.public, ENROLMENT_KEY.public)
RUN, NEXT_RUN = "aa" * 32, "bb" * 32


def signed(key, statement):
    return Signed.by(key, statement).encode()


def enrolment(name, standing, key, by=ENROLMENT_KEY):
    return signed(by, Enrolment(ORIGIN, name, standing, key.public, False, 1, 0))


def opening(run, *others):
    return Opening(run, "model", ("model", *others)).encode()


def head(seq, writer="model", value=b"h"):
    return Head(writer, seq, value * 32)


def sealed(*arguments, **options):
    return SealedHead(RUN, head(*arguments, **options)).encode()


def closing(*heads, closer="model", key=WRITER_KEY):
    return signed(key, Closing(RUN, closer, 0, heads))


START = [
    enrolment("model", Standing.MODEL, WRITER_KEY),
    enrolment("auditor", Standing.AUDITOR, AUDITOR_KEY),
    opening(RUN),
    sealed(3),
]
REVOKED = signed(ENROLMENT_KEY, Revocation(ORIGIN, "model", 0))


def serving(leaves, listed=None, **options):
    log, listed = MemoryLog(leaves, **options), leaves if listed is None else listed
    return SimpleNamespace(
        checkpoint=lambda: SimpleNamespace(note=log.signed()) if leaves else None,
        consistency=log.consistency,
        leaves=lambda start: (SimpleNamespace(data=data) for data in listed[start:]),
    )


@pytest.fixture
def check(tmp_path):
    """Each call is a new monitor on one state, which has seen START."""

    def check(ledger, *anchors):
        return Monitor(TRUST, tmp_path / "state", list(map(str, anchors))).check(ledger)

    assert check(serving(START)).alarms == []
    return check


def kinds(report):
    return [alarm.kind for alarm in report.alarms]


def test_an_honest_history_raises_no_alarm(check):
    log_key, enrolment_key, leaves = SigningKey.generate(), SigningKey.generate(), list(START)
    for leaf in [
        signed(LOG_KEY, Succession(ORIGIN, KeyRole.LOG, log_key.public, 0)),
        REVOKED,
        closing(head(3), closer="auditor", key=AUDITOR_KEY),
        sealed(1, "auditor"),
        signed(ENROLMENT_KEY, Succession(ORIGIN, KeyRole.ENROLMENT, enrolment_key.public, 0)),
        enrolment("late", Standing.HARNESS, STRANGER, by=enrolment_key),
    ]:
        leaves.append(leaf)
        report = check(serving(leaves, key=log_key))
        assert (report.alarms, report.previous_size, report.size) == ([], len(leaves) - 1, len(leaves))
    assert kinds(check(serving([*leaves, sealed(2, "auditor")], key=LOG_KEY))) == ["bad_checkpoint"]


@pytest.mark.parametrize(
    ("kind", "leaves"),
    [
        ("rollback", START[:3]),
        ("fork", [*START[:3], sealed(2)]),
        ("fork", [*START[:3], sealed(2), sealed(3)]),
    ],
)
def test_a_fork_or_rollback_saves_both_signed_checkpoints(check, kind, leaves):
    for _ in range(2):
        report = check(serving(leaves))
        assert kinds(report) == [kind]
    assert (report.saved / "seen.checkpoint").read_bytes() == MemoryLog(START).signed()
    assert (report.saved / "served.checkpoint").read_bytes() == MemoryLog(leaves).signed()


@pytest.mark.parametrize(
    ("reason", "added"),
    [
        ("opened a second time", [opening(RUN)]),
        ("closed a second time", [closing(head(3)), closing(head(4))]),
        ("not signed by the trusted enrolment key", [enrolment("spy", Standing.MODEL, STRANGER, by=LOG_KEY)]),
        ("not enrolled", [opening(NEXT_RUN, "spy")]),
        ("was revoked", [REVOKED, opening(NEXT_RUN)]),
        ("never opened", [SealedHead(NEXT_RUN, head(1)).encode()]),
        ("does not name it", [sealed(1, "auditor")]),
        ("cut or rewritten", [sealed(3, value=b"x")]),
        ("cut or rewritten", [closing(head(2))]),
        ("after the run was closed", [closing(head(3)), sealed(4)]),
        ("other writers", [closing()]),
        ("neither its opener nor an auditor", [closing(head(3), key=STRANGER)]),
        ("signature", [replace(Signed.decode(closing(head(3))), signature=bytes(64)).encode()]),
        ("not a version 1", [b"anything"]),
    ],
)
def test_a_consistent_log_can_still_break_the_rules(check, reason, added):
    (alarm,) = check(serving(START + added)).alarms
    assert alarm.kind == "bad_leaf" and reason in alarm.message


def test_the_ledger_cannot_hide_behind_what_it_serves(check):
    twice = [*START, opening(RUN)]
    assert kinds(check(serving(twice, listed=[*START, opening(NEXT_RUN)]))) == ["wrong_leaves"]
    assert kinds(check(serving(START, key=STRANGER))) == ["bad_checkpoint"]
    assert kinds(check(serving(START, origin="example.com/new"))) == ["bad_checkpoint"]
    assert kinds(check(serving([]))) == ["rollback"]
    with pytest.raises(UnreachableError, match="lists only 4 of the 5"):
        check(serving(twice, listed=START))
    assert check(serving(START)).alarms == []


def test_a_split_view_shows_against_what_another_party_saw(check, tmp_path):
    ours, file = serving([*START, sealed(4)]), tmp_path / "theirs.checkpoint"
    for expected, theirs in [([], START[:2]), (["fork"], [*START, sealed(5)]), (["rollback"], START * 2)]:
        file.write_bytes(MemoryLog(theirs).signed())
        assert kinds(check(ours, file)) == expected
    Folder(tmp_path / "anchors").publish(MemoryLog(START).for_anchoring())
    file.write_bytes(MemoryLog(START, origin="example.com/other").signed())
    report = check(ours, tmp_path / "anchors", tmp_path / "missing", file)
    assert (report.alarms, report.compared, len(report.unreadable)) == ([], [str(tmp_path / "anchors")], 2)
