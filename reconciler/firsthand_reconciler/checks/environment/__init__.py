"""Did the claimed commands run and end as claimed, and does the record account for what changed?"""

from firsthand_reconciler.checks.environment.checking import EnvironmentResult, check
from firsthand_reconciler.checks.environment.command_calls import part_exchanges
from firsthand_reconciler.checks.environment.reading import read_environment
from firsthand_reconciler.checks.environment.shown import EnvironmentFeed, EnvironmentUnit, environment_units

__all__ = [
    "EnvironmentFeed",
    "EnvironmentResult",
    "EnvironmentUnit",
    "check",
    "environment_units",
    "part_exchanges",
    "read_environment",
]
