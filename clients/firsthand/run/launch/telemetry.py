"""Leads an agent's OpenTelemetry to the run, where it can serve as the record."""

from firsthand.run.launch.plan import Plan
from firsthand.run.launch.routing import PROXY
from firsthand.run.settings import read_dotenv

_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_ENDPOINTS = (_ENDPOINT, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")


def receive_telemetry(plan: Plan) -> None:
    """A collector of the user's own keeps its telemetry.

    Message content is never switched on from here: the program may also export to somebody else.
    """
    if plan.record is not None:
        return
    settings = {**read_dotenv(plan.cwd / ".env"), **plan.environ}
    if chosen := next((name for name in _ENDPOINTS if settings.get(name, "").strip()), None):
        plan.remarks.append(
            f"{chosen} is set, so the agent's telemetry goes there. For it to be the run's record, unset that "
            "variable, or give a file of it to `firsthand audit --record`"
        )
    else:
        plan.variables[_ENDPOINT] = PROXY
