"""`firsthand gateway`."""

import os
from pathlib import Path

import click

from firsthand_proto.v1.conventions import GATEWAY_PORT

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0.1, 365 * 86_400)
_MOST_BYTES = 63 << 20


@click.command(context_settings={"show_default": True})
@click.option(
    "--upstream",
    multiple=True,
    required=True,
    metavar="NAME|URL|NAME=URL",
    help="A provider to serve, such as openai, anthropic or gemini, or a base URL. Repeat it to serve several.",
)
@click.option(
    "--listen",
    default=f"127.0.0.1:{GATEWAY_PORT}",
    metavar="HOST:PORT",
    help="Serve HTTP and gRPC on this address.",
)
@click.option(
    "--public-url",
    metavar="URL",
    help="Build base URLs on this one, if agents come by way of a load balancer.",
)
@click.option("--tls-cert", type=_FILE, help="Serve TLS with this certificate chain, in PEM.")
@click.option("--tls-key", type=_FILE, help="Read the certificate's key from this file, in PEM.")
@click.option("--tls-client-ca", type=_FILE, help="Require a client certificate from this authority.")
@click.option("--allow-plaintext", is_flag=True, help="Serve without TLS on an address other than loopback.")
@click.option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here.")
@click.option(
    "--idle-seconds",
    type=_SECONDS,
    default=900,
    metavar="SECONDS",
    help="Close a run as abandoned once nothing has been heard of its agent for this long.",
)
@click.option(
    "--max-run-seconds",
    type=_SECONDS,
    default=86_400,
    metavar="SECONDS",
    help="Close any run that has been open for this long.",
)
@click.option(
    "--grace-seconds",
    type=click.FloatRange(0, 86_400),
    default=5,
    metavar="SECONDS",
    help="On SIGTERM, give open runs this long to finish.",
)
@click.option(
    "--max-open-runs",
    type=click.IntRange(1),
    default=2000,
    help="Let each agent's credential have this many runs open at once.",
)
@click.option(
    "--max-request-bytes",
    type=click.IntRange(1, _MOST_BYTES),
    default=_MOST_BYTES,
    help="Refuse a model request that is larger than this.",
)
@click.option(
    "--max-requests-per-second",
    type=click.IntRange(0, 1_000_000),
    default=0,
    help="Allow each agent's credential this many openings and model calls a second; 0 is no limit.",
)
def command(
    upstream: tuple[str, ...],
    listen: str,
    public_url: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    allow_plaintext: bool,
    metrics: str | None,
    idle_seconds: float,
    max_run_seconds: float,
    grace_seconds: float,
    max_open_runs: int,
    max_request_bytes: int,
    max_requests_per_second: int,
) -> None:
    """Witness the model calls of services, from another machine.

    An agent opens a run here with its own credential, points its model client at the run's base URL, and
    reports its steps. The gateway writes to the ledger with a host's credentials of its own, logs JSON lines
    to standard error, and stops gracefully on SIGTERM.

    It reads the key of the upstream NAME from NAME_API_KEY, or from the file that NAME_API_KEY_FILE names.
    A bare URL gets the key of the provider at that host, or else the first that is set of OPENAI_API_KEY,
    ANTHROPIC_API_KEY and GEMINI_API_KEY.

    \b
    Examples:
      firsthand gateway --upstream openai --upstream anthropic
      firsthand gateway --upstream local=http://127.0.0.1:8000/v1
      firsthand gateway --upstream openai --listen 0.0.0.0:7456 --tls-cert c.pem --tls-key k.pem
    """
    from firsthand.gateway.runs import Limits
    from firsthand.gateway.serving import Settings, serve, tls_context
    from firsthand.gateway.upstreams import read_upstreams
    from firsthand.run.witness.proxy.routes import http_url

    if bool(tls_cert) != bool(tls_key) or (tls_client_ca and not tls_cert):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    limits = Limits(max_request_bytes, max_requests_per_second, max_open_runs, idle_seconds, max_run_seconds)
    settings = Settings(
        listen,
        read_upstreams(upstream, os.environ),
        limits,
        grace_seconds,
        tls=tls_context(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None,
        allow_plaintext=allow_plaintext,
        public_url=public_url and str(http_url(public_url, "--public-url")).rstrip("/"),
        metrics=metrics,
    )
    serve(settings)
