"""The measurements. Contenders take turns within each round, and medians over the rounds are reported."""

import subprocess
from collections.abc import Callable, Mapping
from statistics import median

from firsthand.bench import loads
from firsthand.bench.scratch import Scratch
from firsthand_ledger.database import connected, scalar

Figures = dict[str, float]
Report = Callable[[int, int], None]

_SLOW_SHARE = 25  # a commit for each event is this much slower, so it gets this much fewer
_FILL_EVENTS = 50_000


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int, report: Report) -> Figures:
    """A first round warms up, and is left out."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds + 1):
        report(number, rounds + 1)
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            results[name].append(contenders[name]())
    return {name: median(values[1:]) for name, values in results.items()}


def ingest(scratch: Scratch, events: int, rounds: int, report: Report) -> Figures:
    with connected(scratch.database) as connection:
        baselines = loads.Baselines(connection)
        contenders = {
            "events_per_second": lambda: loads.ingest_rate(scratch.ledger, events),
            "copy_per_second": lambda: baselines.copy_rate(events),
            "trigger_table_per_second": lambda: baselines.trigger_rate(max(1, events // _SLOW_SHARE)),
        }
        figures = interleave(contenders, rounds, report)
    return {
        **figures,
        "ratio_to_copy": figures["events_per_second"] / figures["copy_per_second"],
        "ratio_to_trigger_table": figures["events_per_second"] / figures["trigger_table_per_second"],
    }


def latency(scratch: Scratch, events: int, rounds: int, report: Report) -> Figures:
    with connected(scratch.database) as connection:
        baselines = loads.Baselines(connection)
        contenders = {
            "acknowledgement_p50_ms": lambda: (
                1000 * median(loads.acknowledgement_seconds(scratch.ledger, events))
            ),
            "insert_p50_ms": lambda: 1000 * median(baselines.insert_seconds(events)),
        }
        figures = interleave(contenders, rounds, report)
    return {**figures, "ratio_to_insert": figures["acknowledgement_p50_ms"] / figures["insert_p50_ms"]}


def fleet(scratch: Scratch, events: int, rounds: int, report: Report, runs: int) -> Figures:
    contenders = {
        "one_run_per_second": lambda: loads.ingest_rate(scratch.ledger, events),
        "many_runs_per_second": lambda: loads.ingest_rate(scratch.ledger, events, runs),
    }
    figures = interleave(contenders, rounds, report)
    with connected(scratch.database) as connection:
        # Pools shrink only after half a minute's rest, so this is their largest size.
        connections = scalar(
            connection, "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
        )
    ratio = figures["many_runs_per_second"] / figures["one_run_per_second"]
    return {**figures, "ratio_to_one_run": ratio, "database_connections": connections}


def growth(small: Scratch, large: Scratch, rows: int, rounds: int, report: Report) -> Figures:
    """Two ledgers, one with ten times the other's rows, measured in turns."""
    events = max(1, rows // 10)
    ledgers = {"small": (small, rows), "large": (large, 10 * rows)}
    contenders: dict[str, Callable[[], float]] = {}
    for size, (scratch, wanted) in ledgers.items():
        loads.ingest_rate(scratch.ledger, events, name="to-read")
        for filled in range(events, wanted, _FILL_EVENTS):
            report(filled, wanted)
            loads.ingest_rate(scratch.ledger, min(_FILL_EVENTS, wanted - filled), runs=10)
        contenders |= _ingest_and_read(size, scratch, events)
    figures = interleave(contenders, rounds, report)
    figures |= {
        f"{size}_server_mb": _resident_mb(scratch.server_pid) for size, (scratch, _) in ledgers.items()
    }
    for ratio, figure in (
        ("ingest", "ingest_per_second"),
        ("read", "read_per_second"),
        ("memory", "server_mb"),
    ):
        figures[f"{ratio}_ratio"] = figures[f"large_{figure}"] / figures[f"small_{figure}"]
    return figures


def _ingest_and_read(size: str, scratch: Scratch, events: int) -> dict[str, Callable[[], float]]:
    return {
        f"{size}_ingest_per_second": lambda: loads.ingest_rate(scratch.ledger, events),
        f"{size}_read_per_second": lambda: loads.read_rate(scratch.ledger, "to-read"),
    }


def _resident_mb(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024
