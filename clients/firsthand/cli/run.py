"""`firsthand run`."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from firsthand.cli.approve import project_in_force, tell_unapproved
from firsthand.cli.ending import print_ending, remark, verdict_seconds
from firsthand.cli.mark import marking_options
from firsthand.cli.opening_options import label_option, opening_options
from firsthand.home import Home
from firsthand.project import files
from firsthand.run.openings.wishes import Wishes
from firsthand.run.signals import exit_as
from firsthand.sdk.starting import starting

if TYPE_CHECKING:
    from firsthand.marking.service import Marking


class _HarnessName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A choice whose names are looked up only when one is given, since that is slow."""

    name = "NAME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._choice().convert(value, param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Any:
        return self._choice().shell_complete(ctx, param, incomplete)

    def _choice(self) -> "click.Choice[str]":
        from firsthand_reconciler.harnesses.registry import harnesses

        return click.Choice(list(harnesses()))


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", default="", help="A name to find the run by.")
@label_option
@click.option(
    "--harness",
    type=_HarnessName(),
    help="The harness, such as claude-code or codex, if a script of yours starts it.",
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
@click.option("--no-tap", is_flag=True, help="Do not witness what commands print.")
@click.option("--no-sandbox", is_flag=True, help="Let the harness reach the network and Firsthand's files.")
@click.option("--require-isolation", is_flag=True, help="Refuse to run unless tracing and sandbox both work.")
@opening_options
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
    no_tap: bool,
    no_sandbox: bool,
    require_isolation: bool,
    wishes: Wishes,
    marking: "Marking | None",
    argv: tuple[str, ...],
) -> None:
    """Run a harness under the witnesses.

    A known harness needs no options. Any other command gets the providers' base-URL variables and
    FIRSTHAND_PROXY_URL, and its record is named with --record. An approved .firsthand.toml adds
    its settings. Exits as CMD does.

    \b
    Examples:
      firsthand run -- claude
      firsthand run --name fix-42 --allow packages -- codex exec "fix the failing test"
      firsthand run --record out.json --upstream http://localhost:8000 -- python agent.py
    """
    home, cwd, seconds = Home.find(), Path.cwd(), verdict_seconds()
    found = files.find(home, cwd, os.environ)
    for path in found.unapproved:
        tell_unapproved(path)
    project = project_in_force(found.approved, home) if found.approved else None
    if project and project.settings.server and not os.environ.get("FIRSTHAND_SERVER"):
        os.environ["FIRSTHAND_SERVER"] = project.settings.server
    with starting() as ledger, ThreadPoolExecutor(1) as pool:
        # The ledger starts and the machine is tried while the witnesses are being imported.
        from firsthand.run.sandbox import probe

        support = pool.submit(probe, trace=not no_trace, sandbox=not no_sandbox)
        from firsthand.project import shims
        from firsthand.project.running import completed
        from firsthand.run.launch.planning import planned
        from firsthand.run.options import Options
        from firsthand.run.witnessing import witness

        environ = shims.without_shims(os.environ)
        typed = Options(name, labels, require_isolation, marking, no_tap=no_tap)
        options = completed(typed, wishes, found, project, home, environ)
        with planned(
            argv, environ, cwd, home, harness=harness, record=record, upstream=upstream, state=state
        ) as plan:
            outcome = witness(plan, options, ledger, remark, support.result())
        print_ending(outcome, ledger, seconds, marking.key_path if marking else None)
    assert outcome.status is not None
    exit_as(outcome.status)
