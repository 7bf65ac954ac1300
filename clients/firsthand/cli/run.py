import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.mark import marking_options
from firsthand.cli.output import one_line, tell
from firsthand.home import Home
from firsthand.run.signals import exit_as
from firsthand.sdk.starting import starting
from firsthand_reconciler.harnesses.registry import harnesses

if TYPE_CHECKING:
    from firsthand.marking.service import Marking


def _labels(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if "=" not in text.lstrip("=") or text.startswith("="):
            raise click.BadParameter(f"write {one_line(text)!r} as NAME=VALUE")
    return dict(text.split("=", 1) for text in given)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", default="", help="A name to find the run by.")
@click.option(
    "--label", "labels", multiple=True, metavar="NAME=VALUE", callback=_labels, help="A label to search by."
)
@click.option(
    "--harness",
    type=click.Choice(list(harnesses())),
    metavar="NAME",
    help=f"The harness, if a script of yours starts it: {', '.join(harnesses())}.",
)
@click.option(
    "--record", type=click.Path(path_type=Path), help="The file or folder where CMD writes its record."
)
@click.option(
    "--state",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="A file or folder where CMD keeps its own logs or caches.",
)
@click.option(
    "--upstream", metavar="URL", help="The model API. By default your base URL, else the provider's."
)
@click.option("--no-trace", is_flag=True, help="Do not witness commands and file changes.")
@click.option("--no-sandbox", is_flag=True, help="Let the harness reach the network and Firsthand's files.")
@click.option("--require-isolation", is_flag=True, help="Refuse to run unless tracing and sandbox both work.")
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="HOST",
    help="Open a recorded tunnel to HOST, HOST:PORT or *.DOMAIN.",
)
@click.option(
    "--allow-port",
    "ports",
    multiple=True,
    metavar="PORT",
    type=click.IntRange(1, 65535),
    help="Let the harness reach this port on loopback.",
)
@marking_options
@click.argument("argv", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD...")
def command(
    name: str,
    labels: dict[str, str],
    harness: str | None,
    record: Path | None,
    state: tuple[Path, ...],
    upstream: str | None,
    no_trace: bool,
    no_sandbox: bool,
    require_isolation: bool,
    hosts: tuple[str, ...],
    ports: tuple[int, ...],
    marking: "Marking | None",
    argv: tuple[str, ...],
) -> None:
    """Run a harness under the witnesses.

    A known harness needs no options. Any other command gets the providers' base-URL variables and
    FIRSTHAND_PROXY_URL, and its record is named with --record. Exits as CMD does.

    \b
    Examples:
      firsthand run -- claude
      firsthand run --name fix-42 --allow-host packages.example.org -- codex exec "fix the failing test"
      firsthand run --record out.json --upstream http://localhost:8000 -- python agent.py
    """
    with starting() as ledger:
        from firsthand.run.launch.planning import planned
        from firsthand.run.witnessing import Options, witness

        options = Options(
            name, labels, not no_trace, not no_sandbox, require_isolation, hosts, ports, marking
        )
        with planned(
            argv,
            os.environ,
            Path.cwd(),
            Home.find(),
            harness=harness,
            record=record,
            upstream=upstream,
            state=state,
        ) as plan:
            outcome = witness(plan, options, ledger, _remark)
    short = outcome.run[:12]
    if outcome.exchanges:
        calls = f"{outcome.exchanges} model call{'s' * (outcome.exchanges != 1)}"
        _remark(f"witnessed {calls}. Check the record with: firsthand audit {short}")
    else:
        _remark(f"run {short} is closed. No model call went through the proxy (FIRSTHAND_PROXY_URL).")
    exit_as(outcome.status)


def _remark(text: str) -> None:
    # The terminal may have gone, and that must neither keep the run open nor change the exit status.
    with suppress(OSError, SystemExit):
        tell(one_line(text))
