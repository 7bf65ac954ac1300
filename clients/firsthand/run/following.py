"""The follower of one run's record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand.run.local_secrets import local_secrets
from firsthand.run.witness.environment import EnvironmentWitness
from firsthand.run.witness.follower import Follower, Traffic
from firsthand.sdk.opened import OpenRun
from firsthand_proto.events import Standing

_MOST_REMARKS = 5


@contextmanager
def following(
    run: OpenRun,
    plan: Plan,
    private: Sequence[Path],
    traffic: Traffic,
    environment: EnvironmentWitness | None,
    tell: Callable[[str], None],
) -> Iterator[None]:
    """Copies the record while the context is open, and says at the end what it could not copy."""
    if (place := plan.record) is None:
        yield
        return
    follower = Follower(
        run.chain(Standing.HARNESS),
        place,
        traffic,
        argv=plan.command.argv,
        hidden=private,
        secrets=local_secrets(plan),
        wrote=environment.wrote if environment else None,
    )
    with follower:
        yield
    for path, reason in list(follower.skipped.items())[:_MOST_REMARKS]:
        tell(f"{place.root / path} was not copied: {reason}")
    if traffic.exchanges and not follower.copied:
        tell(f"no record was written at {place.root / place.patterns[0]}; name it with --record")
