import re
from pathlib import Path

from firsthand_reconciler import checks
from firsthand_reconciler.harnesses.registry import harnesses


def test_no_check_names_a_harness():
    programs = [harness.description for harness in harnesses().values() if harness.description.program]
    names = re.compile("|".join(rf"\b{name}\b" for one in programs for name in (one.name, one.title)), re.I)
    files = list(Path(checks.__file__).parent.rglob("*.py"))
    assert files
    assert {
        file.name: names.findall(file.read_text()) for file in files if names.search(file.read_text())
    } == {}
