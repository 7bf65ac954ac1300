"""Each rule lets its honest habit through, and stops a lie that is shaped like the habit."""

import importlib
import pkgutil

import pytest

from firsthand_reconciler import harnesses, records
from firsthand_reconciler.records import rules
from firsthand_reconciler.units import Rule
from support.audits import audit_of
from support.habits import event_logs, plain_records, shared  # noqa: F401  # they fill CASES
from support.habits.cases import CASES


@pytest.mark.parametrize(("rule", "build", "honest", "lies"), CASES)
def test_a_rule_admits_the_habit_and_not_the_lie(rule, build, honest, lies):
    audit = audit_of(*build(honest))
    assert (audit.findings, audit.gaps) == ((), ())
    assert rule in {excuse.rule.name for excuse in audit.excused}
    for lie in lies:
        assert audit_of(*build(lie)).verdict != "corroborated", lie


def test_every_rule_has_a_lie_to_stop():
    packages = [pkgutil.walk_packages(one.__path__, f"{one.__name__}.") for one in (records, harnesses)]
    modules = [importlib.import_module(module.name) for package in packages for module in package]
    names = {value.name for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    names |= {rule.name for rule in rules.SIDE_CALLS.values()}
    # These need a baseline, a second record, a rules file or the SDK, and are tried where those are tested.
    elsewhere = {
        "inherited-history",
        "resent-earlier-session",
        "inherited-elsewhere",
        "inherited-witnessed",
        "unparsed-arguments",
        "filed-call",
        "filed-cut",
        "side-call",
        "later-session",
        "other-session",
        "prompt-not-streamed",
        "sole-argument",
    }
    assert names - {param.values[0] for param in CASES} == elsewhere
