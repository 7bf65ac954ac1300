"""The answer for a file: its versions are steps of runs, commits, and texts that a model was shown."""

from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.text import format_time
from firsthand_reconciler.lines.changes import Step
from firsthand_reconciler.origin.answer import Answer, Status
from firsthand_reconciler.origin.history import Ref, listed
from firsthand_reconciler.origin.witnessed.states import Run, State

METHOD = "witnessed"
_NO_RUN = "no run"


@dataclass(frozen=True)
class Site(Ref):
    """A state of a file, with the run and step that made it, if any did."""

    path: str
    time_us: int
    label: str = field(compare=False)
    state: State = field(compare=False)
    run: Run | None = field(compare=False)
    step: Step | None = field(compare=False)

    @classmethod
    def at(cls, state: State, shown_path: str, run: Run | None, step: Step | None) -> "Site":
        """`shown_path` is the file's name as the user would write it."""
        agent = run.id if run else _NO_RUN
        if run:
            version = f"step {step.number}" if step else "no step"
            where = f"{version} of run" if step else "run"
            label = f"{shown_path} at {where} {run.id[:12]} ({run.harness or run.name or 'own agent'})"
        elif state.commit:
            version, label = state.commit.id, f"{shown_path} in commit {state.commit.id[:12]}"
        else:
            version, label = state.place or "file", state.place or f"{shown_path} outside any run"
        return cls(agent, version, (agent, version), state.path, state.time_us, label, state, run, step)

    def __str__(self) -> str:
        return self.label

    @property
    def facts(self) -> dict[str, str]:
        """What the page says of it."""
        run, step = self.run, self.step
        known = {
            "Function": self.state.code.function,
            "Date": format_time(self._dated_us) if self._dated_us else None,
            "Run": run and run.name,
            "Model": run and run.model,
            "Tool": step and step.tool,
            "Audit": run and run.verdict,
        }
        return {name: value for name, value in known.items() if value}

    @property
    def _dated_us(self) -> int | None:
        """When a content that was only found came to be is not known."""
        return self.time_us if self.state.change or self.state.commit else None

    def to_json(self) -> dict[str, Any]:
        run, step, state = self.run, self.step, self.state
        return {
            **super().to_json(),
            "run": run and run.id,
            "name": run and run.name,
            "harness": run and run.harness,
            "model": run and run.model,
            "verdict": run and run.verdict,
            "step": step and step.number,
            "tool": step and step.tool,
            "commit": state.commit and state.commit.id,
            "path": None if state.place else self.path,
            "function": state.code.function,
            "time": format_time(self._dated_us) if self._dated_us else None,
            "label": self.label,
        }


@dataclass(frozen=True)
class FileAnswer(Answer):
    """An origin is always a run's. It is external if the behaviour was copied from another project."""

    left_the_project: bool = False

    @property
    def status(self) -> Status:
        if self.missing or self.flaky or not self.candidates:
            return Status.INCOMPLETE
        if len(self.candidates) > 1:
            return Status.AMBIGUOUS
        return Status.EXTERNAL if self.left_the_project else Status.LOCAL

    @property
    def origin(self) -> Ref | None:
        return self.candidates[0] if self.status in (Status.EXTERNAL, Status.LOCAL) else None

    @property
    def awaits_statement(self) -> bool:
        return False

    @property
    def sentence(self) -> str:
        if self.flaky:
            return self._obstacle()
        if self.status is Status.INCOMPLETE:
            ends = listed(dict.fromkeys(remark.ref for remark in self.missing))
            return f"Who wrote this behaviour cannot be told: the evidence ends at {ends}."
        if self.status is Status.AMBIGUOUS:
            return f"The evidence fits {len(self.candidates)} origins: {listed(self.candidates)}."
        if not self.complete:
            return f"The behaviour goes back to {self.origin}, the earliest place where it was seen."
        copies = sum(hop.kind == "copy" for hop in self.hops)
        copied = {0: "", 1: " It was then copied once."}.get(copies, f" It was then copied {copies} times.")
        return f"The behaviour began in {self.origin}, where the model wrote it.{copied}"
