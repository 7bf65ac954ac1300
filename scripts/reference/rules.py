"""The page of rules that every format has, from the modules that define them."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator

from firsthand_reconciler.records.rules import SIDE_CALLS
from firsthand_reconciler.units import Rule
from scripts.reference.markdown import table

_OPENING = """\
Look up here a rule that a report names. A rule is a habit of honest harnesses, and excuses one narrow kind of
difference. Each harness also has [rules of its own](harnesses.md)."""


def page() -> Iterator[str]:
    """Its paragraphs."""
    yield "# Rules"
    yield _OPENING
    yield "## The conversation"
    yield rules_table([*rules_in("firsthand_reconciler.records"), *SIDE_CALLS.values()])
    yield "## Commands and files"
    yield rules_table(rules_in("firsthand_reconciler.checks.environment.rules"))


def rules_in(name: str) -> Iterator[Rule]:
    """Those that a module holds, or the modules of a package."""
    module = importlib.import_module(name)
    yield from (value for value in vars(module).values() if isinstance(value, Rule))
    for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
        yield from rules_in(f"{name}.{inner.name}")


def rules_table(rules: Iterable[Rule]) -> str:
    """Sorted by name."""
    distinct = sorted(set(rules), key=lambda rule: (rule.name, rule.description))
    rows = ((f"`{rule.name}`", rule.description, "yes" if rule.unwitnessed else "") for rule in distinct)
    return table(("Rule", "It applies when", "Leaves something unchecked"), rows)
