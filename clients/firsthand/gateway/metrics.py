"""The gateway's Prometheus metrics. None names a run, an agent or a path."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from firsthand.gateway.run import Ending
from firsthand.gateway.runs import Runs

_PREFIX = "firsthand_gateway"


class Metrics(Collector):
    """Reads the counts of `runs`, from the thread that serves them."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def collect(self) -> Iterator[Metric]:
        """Each metric as it stands."""
        runs = self._runs
        yield GaugeMetricFamily(f"{_PREFIX}_open_runs", "Runs that are open", len(runs.open_runs))
        yield GaugeMetricFamily(
            f"{_PREFIX}_ledger_up", "Whether the ledger accepts the gateway", runs.ledger_is_up
        )
        yield CounterMetricFamily(f"{_PREFIX}_model_calls", "Requests for a model", runs.model_calls)
        closed = CounterMetricFamily(f"{_PREFIX}_closed_runs", "Runs closed", labels=["ending"])
        for ending in Ending:
            closed.add_metric([ending.value], runs.closed[ending])
        yield closed
        refusals = CounterMetricFamily(f"{_PREFIX}_refusals", "Requests refused", labels=["status"])
        for status, count in list(runs.refusals.items()):
            refusals.add_metric([str(status)], count)
        yield refusals
