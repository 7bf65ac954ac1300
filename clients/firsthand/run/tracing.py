"""The environment witness of one run."""

from collections.abc import Sequence
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand.run.witness.environment import EnvironmentWitness, Subject
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing


def make_environment_witness(
    run: OpenRun, plan: Plan, private: Sequence[Path], proxy_port: int
) -> EnvironmentWitness:
    """The witness, not yet started. It never reads what is in `private`."""
    subject = Subject(
        workspace=plan.cwd,
        environ=plan.environ,
        option_values=plan.command.values,
        description=plan.description,
        proxy_port=proxy_port,
        records=_record_paths(plan),
        state=[plan.scratch, *plan.state],
        declared=plan.declared_state,
        private=private,
    )
    return EnvironmentWitness(run.chain(Standing.ENVIRONMENT), subject)


def _record_paths(plan: Plan) -> list[Path]:
    record = plan.record
    if record is None:
        return []
    return [record.root / pattern.removesuffix("/**/*").removesuffix("**/*") for pattern in record.patterns]
