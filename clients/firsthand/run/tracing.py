"""The environment witness of one run, and the witness of its outputs."""

from collections.abc import Sequence
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand.run.local_secrets import local_secrets
from firsthand.run.proxying import Entrance
from firsthand.run.witness.environment import EnvironmentWitness, Subject
from firsthand.run.witness.output.witness import OutputWitness
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.secrets.sightings import SightingChain, SightingWriter


def make_environment_witness(
    run: OpenRun, plan: Plan, private: Sequence[Path], entrance: Entrance
) -> EnvironmentWitness:
    """The witness, not yet started. It never reads what is in `private`."""
    subject = Subject(
        workspace=plan.cwd,
        environ=plan.environ,
        option_values=plan.command.values,
        description=plan.description,
        proxy_port=entrance.port,
        records=_record_paths(plan),
        state=[plan.scratch, *plan.state],
        declared=plan.declared_state,
        private=private,
    )
    chain = SightingChain(run.chain(Standing.ENVIRONMENT), local_secrets(plan))
    witness = EnvironmentWitness(chain, subject)
    entrance.turns.listener = witness.pause
    entrance.turns.path_keys += [
        tool.argument for tool in plan.description.tool if tool.role is not Role.SHELL
    ]
    return witness


def make_output_witness(run: OpenRun, plan: Plan, *, is_off: bool) -> OutputWitness:
    """Not yet started. One that is off only notes that it is."""
    chain = run.chain(Standing.ENVIRONMENT)
    return OutputWitness(chain, SightingWriter(chain, local_secrets(plan)), plan.description, is_off=is_off)


def _record_paths(plan: Plan) -> list[Path]:
    record = plan.record
    if record is None:
        return []
    return [record.root / pattern.removesuffix("/**/*").removesuffix("**/*") for pattern in record.patterns]
