"""What an operator watches: Prometheus metrics and JSON logs. Neither holds a payload or a secret."""

import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import REGISTRY, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from firsthand_ledger.database import connected, scalar
from firsthand_ledger.sealer import WAITING
from firsthand_ledger.server.routes import Routes
from firsthand_proto.errors import FirsthandError, UnreachableError

_AGE = "SELECT date_part('epoch', now() - {})"
_GAUGES = {
    "log_size": (
        "Leaves in the newest checkpoint",
        "SELECT coalesce(max(size), 0) FROM firsthand.checkpoints",
    ),
    "open_runs": ("Runs that are not closed", "SELECT count(*) FROM firsthand.runs WHERE closing IS NULL"),
    "seal_lag_seconds": (
        "How long the oldest unsealed event or statement has waited",
        """SELECT coalesce(date_part('epoch', now() - min(since)), 0) FROM (
            SELECT queued_at AS since FROM firsthand.pending
            UNION ALL
            SELECT received_at FROM ("""
        + WAITING
        + """) waiting
            LEFT JOIN firsthand.sealed_heads sealed USING (run, writer), LATERAL (
                SELECT received_at FROM firsthand.events
                WHERE run = waiting.run AND writer = waiting.writer AND seq = coalesce(sealed.seq, 0) + 1
            ) oldest WHERE id IS NULL
        ) unsealed""",
    ),
    "stamp_age_seconds": (
        "Age of the newest time-stamped checkpoint",
        _AGE.format("sealed_at")
        + " FROM firsthand.checkpoints WHERE size = (SELECT max(size) FROM firsthand.stamps)",
    ),
    "unstamped_checkpoints": ("Checkpoints without a time stamp", "SELECT count(*) FROM firsthand.unstamped"),
}
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message"}


class _Metrics(Collector):
    def __init__(self, routes: Routes, database: str) -> None:
        self._routes, self._database = routes, database

    def collect(self) -> Iterator[Metric]:
        ingest = self._routes.ingest
        yield CounterMetricFamily("firsthand_ingested_events", "Events acknowledged", ingest.events)
        yield CounterMetricFamily("firsthand_ingested_bytes", "Payload bytes acknowledged", ingest.bytes)
        refusals = CounterMetricFamily("firsthand_refusals", "Calls refused", labels=["status"])
        for status, count in list(self._routes.refusals.items()):
            refusals.add_metric([status], count)
        yield refusals
        try:
            gauges = list(self._from_database())
        except UnreachableError:
            gauges = []
        yield GaugeMetricFamily("firsthand_database_up", "Whether PostgreSQL answered", bool(gauges))
        yield from gauges

    def _from_database(self) -> Iterator[Metric]:
        with connected(self._database) as connection:
            for name, (meaning, query) in _GAUGES.items():
                yield GaugeMetricFamily(f"firsthand_{name}", meaning, scalar(connection, query))
            meaning = "Time since `firsthand anchor` last reached this target"
            anchors = GaugeMetricFamily("firsthand_anchor_age_seconds", meaning, labels=["target"])
            query = _AGE.format("noted_at") + ", target FROM firsthand.anchors"
            for age, target in connection.execute(query.encode()):
                anchors.add_metric([target], age)
            yield anchors


def serve_metrics(address: str, routes: Routes, database: str) -> str:
    """Serves the ledger's own, as `serve_collector` does."""
    return serve_collector(address, _Metrics(routes, database))


def serve_collector(address: str, collector: Collector) -> str:
    """Returns the address, with the port that was chosen for 0."""
    host, _, port = address.rpartition(":")
    host = host or "127.0.0.1"
    try:
        server, _ = start_http_server(int(port), host.strip("[]"))
    except (OSError, ValueError, OverflowError) as error:
        raise FirsthandError(f"cannot serve metrics on {address}: {error}") from error
    REGISTRY.register(collector)
    return f"{host}:{server.server_port}"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        facts = {
            key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS and value != ""
        }
        line = {"time": time, "level": record.levelname.lower(), "event": record.getMessage(), **facts}
        return json.dumps(line, default=str)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("firsthand_ledger").setLevel(logging.INFO)
