"""The auditor's own descriptions, from `audit --rules FILE`."""

import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import from_json
from firsthand_reconciler.description.harness import Habits, Rules
from firsthand_reconciler.description.table import MAX_BYTES, read_table


@dataclass(frozen=True)
class RulesFile:
    """A file of rules, read once for any number of audits."""

    path: Path
    rules: Rules

    @classmethod
    def read(cls, path: Path) -> "RulesFile":
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        return cls(path, Rules(read_table(data, Habits, str(path)), path.name, sha256(data).hexdigest()))

    def for_run(self, evidence: RunEvidence) -> Rules:
        """Refuses a file in the run's workspace, where the agent could have written its own excuses."""
        workspace = _workspace(evidence)
        if workspace is None:
            return self.rules
        # A link in the workspace is the agent's too, wherever it leads.
        named = Path(os.path.abspath(self.path))
        places = [os.path.realpath(path) for path in (named, *named.parents)]
        if any(Path(place).is_relative_to(workspace) for place in places):
            raise FirsthandError(
                f"{self.path} is inside {workspace}, the workspace of the audited run, where the agent "
                "could have written it. Read it, and keep it in a folder outside."
            )
        return self.rules


def _workspace(evidence: RunEvidence) -> Path | None:
    for event in evidence.events(Standing.HARNESS):
        if event.kind == "launch" and event.payload:
            cwd = from_json(event.payload).get("cwd")
            return Path(os.path.realpath(cwd)) if isinstance(cwd, str) else None
    return None
