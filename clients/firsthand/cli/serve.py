"""`firsthand serve`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.operating import database_option, place_of
from firsthand_ledger.files import read_pem
from firsthand_proto.events import MAX_PAYLOAD_BYTES
from firsthand_proto.text import split_addresses
from firsthand_proto.v1.conventions import AUTHORITY_INTERVAL_SECONDS, DEFAULT_PORT

if TYPE_CHECKING:
    from firsthand_ledger.server.serving import Settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@database_option
@click.option("--listen", default=f"127.0.0.1:{DEFAULT_PORT}", metavar="HOST:PORT", help="Or unix:PATH.")
@click.option(
    "--tsa",
    multiple=True,
    metavar="URL",
    envvar="FIRSTHAND_TSA",
    help="An RFC 3161 authority; repeat it to fail over.",
)
@click.option(
    "--tsa-ca", multiple=True, type=_FILE, help="Refuse time stamps that do not chain to these roots."
)
@click.option(
    "--tsa-interval",
    type=click.FloatRange(0, 86_400),
    default=AUTHORITY_INTERVAL_SECONDS,
    metavar="SECONDS",
    envvar="FIRSTHAND_TSA_INTERVAL",
    help="Leave at least this long between two requests to one authority.",
)
@click.option(
    "--seal-interval",
    type=click.FloatRange(0.01, 86_400),
    default=10,
    metavar="SECONDS",
    help="Add what is new to the log this often.",
)
@click.option("--tls-cert", type=_FILE, help="The server's certificate chain, in PEM.")
@click.option("--tls-key", type=_FILE, help="The certificate's key, in PEM.")
@click.option("--tls-client-ca", type=_FILE, help="Require a client certificate from this authority.")
@click.option("--allow-plaintext", is_flag=True, help="Serve without TLS on an address other than loopback.")
@click.option(
    "--public-log", is_flag=True, help="Show checkpoints, leaves and proofs to callers without a token."
)
@click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here.")
@click.option(
    "--max-event-bytes",
    type=click.IntRange(1, MAX_PAYLOAD_BYTES),
    default=MAX_PAYLOAD_BYTES,
    help="Refuse a larger event.",
)
@click.option(
    "--max-events-per-second", type=click.IntRange(0), default=0, help="For each writer; 0 is no limit."
)
@click.option(
    "--max-bytes-per-second", type=click.IntRange(0), default=0, help="For each writer; 0 is no limit."
)
def command(
    database: str | None,
    listen: str,
    tsa: tuple[str, ...],
    tsa_ca: tuple[Path, ...],
    tsa_interval: float,
    seal_interval: float,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    allow_plaintext: bool,
    public_log: bool,
    metrics: str | None,
    max_event_bytes: int,
    max_events_per_second: int,
    max_bytes_per_second: int,
) -> None:
    """Serve the ledger over gRPC.

    It migrates the database, logs JSON lines to standard error, and stops gracefully on SIGTERM. The
    log's key is kept in FIRSTHAND_HOME. Without --tsa it uses a local authority, which is not independent.

    \b
    Examples:
      firsthand serve --database postgresql:///ledger --tsa https://tsa.example.com
      firsthand serve --database postgresql:///ledger --listen 0.0.0.0:7455 --tls-cert c.pem --tls-key k.pem
    """
    import asyncio

    from firsthand_ledger.server.callers import Limits
    from firsthand_ledger.server.serving import Settings, Tls
    from firsthand_ledger.server.telemetry import log_as_json

    if bool(tls_cert) != bool(tls_key) or (tls_client_ca and not tls_cert):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    tls = None
    if tls_cert and tls_key:
        tls = Tls(read_pem(tls_cert), read_pem(tls_key), read_pem(tls_client_ca) if tls_client_ca else None)
    log_as_json()
    authorities = split_addresses(*tsa)
    with place_of(database, authorities, create=True) as place:
        settings = Settings(
            place.database,
            place.state,
            listen,
            authorities=authorities,
            authority_roots=[path.read_bytes() for path in tsa_ca],
            authority_interval=tsa_interval,
            seal_interval=seal_interval,
            limits=Limits(max_event_bytes, max_events_per_second, max_bytes_per_second),
            tls=tls,
            allow_plaintext=allow_plaintext,
            public_log=public_log,
        )
        asyncio.run(_serve_until_signalled(settings, metrics))


async def _serve_until_signalled(settings: "Settings", metrics: str | None) -> None:
    import asyncio

    from firsthand_ledger.server.serving import log, serving
    from firsthand_ledger.server.telemetry import serve_metrics

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(settings) as server:
        metrics = metrics and serve_metrics(metrics, server.routes, settings.database)
        log.info(
            "listening", extra={"address": server.address, "ledger": server.origin, "metrics": metrics or ""}
        )
        await stop.wait()
        log.info("stopping")
