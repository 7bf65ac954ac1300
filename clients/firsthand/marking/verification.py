"""Verifies a batch of trajectories: files, ledger runs or bundles, each alone or against its run."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firsthand.marking.sources import Trajectory, of_record, read_trajectory
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.watermark.compare import compare
from firsthand_reconciler.watermark.key import MarkKey, Settings, parse_declaration
from firsthand_reconciler.watermark.owner import Attribution, decode
from firsthand_reconciler.watermark.profile import PROFILE
from firsthand_reconciler.watermark.replay import Alarm, replay
from firsthand_reconciler.watermark.simulate import simulate

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger

REPORT_FORMAT = 1


@dataclass(frozen=True)
class Checked:
    """`gaps` are reasons why a lack of alarms says less than it should."""

    path: str
    trajectory: Trajectory
    alarms: tuple[Alarm, ...] = ()
    gaps: tuple[str, ...] = ()
    run: str | None = None

    @property
    def has_mark(self) -> bool:
        """Whether it holds a seal or a rewritten read, of any key."""
        return any(action.seal or action.canonical.carried for action in self.trajectory.actions)

    def to_json(self) -> dict[str, Any]:
        actions = self.trajectory.actions
        return {
            "path": self.path,
            "run": self.run,
            "actions": len(actions),
            "seals": sum(action.seal is not None for action in actions),
            "marked": self.has_mark,
            "alarms": [asdict(alarm) for alarm in self.alarms],
            "gaps": list(self.gaps),
        }


@dataclass(frozen=True)
class Report:
    settings: Settings
    owner: Attribution
    trajectories: tuple[Checked, ...]

    @property
    def contradicted(self) -> bool:
        return self.owner.decision == "reject" or any(checked.alarms for checked in self.trajectories)

    @property
    def incomplete(self) -> bool:
        undecided = self.settings.has_owner and self.owner.decision == "abstain"
        return undecided or any(checked.gaps for checked in self.trajectories)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": REPORT_FORMAT,
            "profile": PROFILE,
            "layers": self.settings.layers,
            "bits": self.settings.bits,
            "owner": asdict(self.owner),
            "trajectories": [checked.to_json() for checked in self.trajectories],
        }


def verify_batch(
    key: MarkKey,
    settings: Settings,
    names: Sequence[str],
    runs: Sequence[str] = (),
    trust: Path | None = None,
    *,
    with_secrets: bool = False,
) -> Report:
    """`runs` is empty, or names the witnessed run of each trajectory in turn."""
    if runs and len(runs) != len(names):
        raise FirsthandError(
            f"give --run once for each trajectory: there are {len(names)}, and {len(runs)} runs"
        )
    secrets = Secrets(os.environ, shown=with_secrets)
    with ExitStack() as stack:
        verifier = _Verifier(key, settings, trust, secrets, stack)
        checked = [verifier.check(name) for name in names]
        if runs:
            checked = [verifier.narrow(one, run) for one, run in zip(checked, runs, strict=True)]
    checked = [_masked(one, secrets) for one in checked]
    if settings.has_owner:
        batch = [[a.canonical for a in session] for one in checked for session in one.trajectory.sessions]
        return Report(settings, decode(key, settings, batch), tuple(checked))
    return Report(settings, Attribution("abstain", "the owner layer is off", settings.owner), tuple(checked))


def _masked(checked: Checked, secrets: Secrets) -> Checked:
    """Of a trajectory's text, only what its alarms and gaps quote is ever shown."""
    if checked.alarms or checked.gaps:
        secrets.learn(checked.trajectory)
    return replace(checked, alarms=secrets.mask_all(checked.alarms), gaps=secrets.mask_all(checked.gaps))


class _Verifier:
    def __init__(
        self, key: MarkKey, settings: Settings, trust: Path | None, secrets: Secrets, stack: ExitStack
    ) -> None:
        self._secrets = secrets
        self._key, self._settings, self._trust, self._stack = key, settings, trust, stack

    def check(self, name: str) -> Checked:
        if _is_file_of_actions(name):
            trajectory = read_trajectory(Path(name))
            checked = Checked(name, trajectory, gaps=trajectory.damage)
        else:
            checked = self._witnessed(name)[0]
        if checked.run and not checked.trajectory.sessions:
            return checked
        return replace(checked, alarms=checked.alarms + self._replay(checked.trajectory))

    def narrow(self, published: Checked, name: str) -> Checked:
        """Exact differences take the place of the seals' regions."""
        witnessed, is_marked = self._witnessed(name)
        ours, theirs = published.trajectory.actions, witnessed.trajectory.actions
        if not is_marked and published.has_mark:
            theirs = simulate(self._key, self._settings, theirs)
        differences = compare(ours, theirs) if witnessed.trajectory.sessions else []
        alarms = (*witnessed.alarms, *(differences or published.alarms))
        return replace(published, alarms=alarms, gaps=published.gaps + witnessed.gaps, run=witnessed.run)

    def _replay(self, trajectory: Trajectory) -> tuple[Alarm, ...]:
        alarms, before = [], 0
        for session in trajectory.sessions if self._settings.has_seals else ():
            alarms += [
                replace(a, first=a.first + before, last=a.last + before) for a in replay(self._key, session)
            ]
            before += len(session)
        return tuple(alarms)

    def _witnessed(self, name: str) -> tuple[Checked, bool]:
        """The ledger's copy of a run's record, which counts only as far as an audit bears it out."""
        from firsthand.auditing.evidence import is_bundle, load
        from firsthand_reconciler.reconcile import filed_record, reconcile
        from firsthand_reconciler.secrets.runs import learn_run

        loaded = load(name, self._trust, None if is_bundle(name) else self._ledger)
        evidence, verification = loaded.evidence, loaded.verification
        learn_run(evidence, self._secrets)
        is_readable = not verification.problems and not verification.erasure
        marking = evidence.manifest.marking if is_readable else ""
        has_key = bool(marking) and parse_declaration(marking)[1] == self._key.id
        audit = reconcile(evidence, verification, mark_key=self._key if has_key else None)
        record = filed_record(evidence) if is_readable else None
        trajectory = of_record(record) if record else Trajectory(())
        alarms = []
        if audit.findings:
            message = f"the run's own audit has findings; see `firsthand audit`. {audit.findings[0].message}"
            alarms.append(Alarm("trajectory", "contradicted", 1, max(len(trajectory.actions), 1), message))
        gaps = tuple(gap.message for gap in audit.gaps)
        return Checked(name, trajectory, tuple(alarms), gaps, audit.run), bool(marking)

    @cached_property
    def _ledger(self) -> "Ledger":
        from firsthand.sdk.ledger import connect

        return self._stack.enter_context(connect())


def _is_file_of_actions(name: str) -> bool:
    """A name that looks like a path is never looked up in the ledger, so a typing slip is called one."""
    from zipfile import is_zipfile

    if name.lower().endswith(".zip") or (os.path.isfile(name) and is_zipfile(name)):
        return False
    return os.path.exists(name) or name.endswith((".json", ".jsonl", ".traj", ".md"))
