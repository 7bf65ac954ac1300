"""The environment witness of one run."""

from collections.abc import Sequence
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand.run.witness.environment import EnvironmentWitness
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing


def make_environment_witness(
    run: OpenRun, plan: Plan, private: Sequence[Path], proxy_port: int
) -> EnvironmentWitness:
    """The witness, not yet started. It never reads what is in `private`."""
    record = plan.record
    own = [plan.scratch, *plan.state]
    if record and not (record.patterns == ("**/*",) and plan.cwd.is_relative_to(record.root)):
        own += [
            record.root / pattern.removesuffix("/**/*").removesuffix("**/*") for pattern in record.patterns
        ]
    return EnvironmentWitness(
        run.chain(Standing.ENVIRONMENT),
        workspace=plan.cwd,
        proxy_port=proxy_port,
        record_paths=own,
        private_paths=private,
        environ=plan.environ,
    )
