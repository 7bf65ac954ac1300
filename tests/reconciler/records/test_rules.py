"""Each rule lets its honest habit through, and stops a lie that is shaped like the habit."""

import importlib
import pkgutil

import pytest

from firsthand_reconciler import records
from firsthand_reconciler.units import Rule
from support.audits import audit_of
from support.habits import event_logs, plain_records, shared  # noqa: F401  # they fill CASES
from support.habits.cases import CASES
from support.tools import PROJECT


@pytest.mark.parametrize(("rule", "build", "honest", "lies"), CASES)
def test_a_rule_admits_the_habit_and_not_the_lie(rule, build, honest, lies):
    audit = audit_of(*build(honest))
    assert (audit.findings, audit.gaps) == ((), ())
    assert rule in {excuse.rule.name for excuse in audit.excused}
    for lie in lies:
        assert audit_of(*build(lie)).verdict != "corroborated", lie


def test_every_rule_has_a_lie_to_stop_and_a_line_in_the_manual():
    modules = [
        importlib.import_module(f"{records.__name__}.{m.name}")
        for m in pkgutil.iter_modules(records.__path__)
    ]
    names = {value.name for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    # These need a baseline, a second record or the SDK, and are tried where those are tested.
    elsewhere = {
        "inherited-history",
        "resent-earlier-session",
        "later-session",
        "other-session",
        "prompt-not-streamed",
        "sole-argument",
    }
    assert names - {param.values[0] for param in CASES} == elsewhere
    manual = "".join((PROJECT / "docs" / page).read_text() for page in ("harnesses.md", "checks.md"))
    assert {name for name in names if f"`{name}`" not in manual} == set()
