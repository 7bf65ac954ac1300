"""Runs the demonstration's agent as `firsthand run` would, and audits it."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.demo import agent, model
from firsthand.run.launch.planning import planned
from firsthand.run.options import Options
from firsthand.run.witnessing import witness
from firsthand.sdk.ledger import Ledger
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.report.report import Report


@dataclass(frozen=True)
class DemoRun:
    name: str
    last_words: str  # of the model, according to the record
    own_chain_verifies: bool
    report: Report


def demonstrate(ledger: Ledger, tell: Callable[[str], None], *, lies: bool) -> DemoRun:
    name = "demo-lying" if lies else "demo-honest"
    with tempfile.TemporaryDirectory(prefix="firsthand-demo-") as folder, model.serving() as url:
        project = Path(folder).resolve()
        for file, text in model.PROJECT.items():
            (project / file).write_text(text)
        argv = [sys.executable, "-I", "-S", agent.__file__, *(["--lie"] if lies else [])]
        record = project / agent.RECORD
        with planned(
            argv, _environment(), project, ledger.home, harness="atif", record=record, upstream=url
        ) as plan:
            outcome = witness(plan, Options(name), lambda: ledger, tell)
        if outcome.status != 0:
            raise FirsthandError(
                f"the demonstration's agent ended with status {outcome.status}; try `firsthand doctor`"
            )
        filed = json.loads(record.read_bytes())
        report = Auditor(ledger).audit(outcome.run)
    verifies = agent.hash_chain(filed["steps"]) == filed["extra"]["hash_chain"]
    return DemoRun(name, filed["steps"][-1]["message"], verifies, report)


def _environment() -> dict[str, str]:
    """None of the user's keys, base URLs or proxies, and a `python3` that is known to work."""
    needed = {name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH") if name in os.environ}
    return needed | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath])}
