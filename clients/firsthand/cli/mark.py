"""`firsthand mark`, and the options that make `firsthand run` mark."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from firsthand.cli.options import secrets_option
from firsthand.cli.output import Exit, one_line, say, say_json, tell

if TYPE_CHECKING:
    from firsthand.marking.service import Marking
    from firsthand.marking.verification import Report
    from firsthand_reconciler.watermark.replay import Alarm

_Command = Callable[..., Any]
_FILE = click.Path(dir_okay=False, path_type=Path)


class _Owner(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip().lower()
        try:
            return int(text, 16 if text.startswith("0x") else 10)
        except ValueError:
            self.fail(f"{value!r} is not a whole number such as 42 or 0x2a", param, ctx)


def _marking_options(prefix: str, *, required: bool) -> Callable[[_Command], _Command]:
    """Four options that reach the command as one argument, `marking`."""

    def decorate(function: _Command) -> _Command:
        @click.option(f"--{prefix}key", "key", type=_FILE, required=required, help="The watermark key.")
        @click.option(
            "--owner", type=_Owner(), required=required, help="The owner's number: 0 to 63 in 6 bits."
        )
        @click.option(
            f"--{prefix}bits", "bits", type=int, help="Bits in an owner's number, up to 16.  [default: 6]"
        )
        @click.option(
            f"--{prefix}layers",
            "layers",
            type=click.Choice(["both", "owner", "integrity"]),
            help="Rewrites that name the owner, seals that show changes, or both.  [default: both]",
        )
        @functools.wraps(function)
        def with_marking(
            key: Path | None, owner: int | None, bits: int | None, layers: str | None, **rest: Any
        ) -> Any:
            if (key, owner, bits, layers) == (None,) * 4:
                return function(marking=None, **rest)
            if key is None or owner is None:
                raise click.UsageError(f"Watermarking needs both --{prefix}key and --owner.")
            return function(marking=_marking(key, owner, bits, layers), **rest)

        return with_marking

    return decorate


def _marking(path: Path, owner: int, bits: int | None, layers: str | None) -> "Marking":
    from firsthand.marking.service import Marking
    from firsthand_reconciler.watermark.key import DEFAULT_BITS, MarkKey, Settings

    settings = Settings(owner, DEFAULT_BITS if bits is None else bits, layers or "both")
    return Marking(path.resolve(), MarkKey.load(path), settings)


marking_options = _marking_options("mark-", required=False)


@click.group()
def command() -> None:
    """Watermark trajectories, and verify who made them and where they were changed.

    \b
    Examples:
      firsthand mark keygen -o mark.key
      firsthand run --mark-key mark.key --owner 42 -- mini -t "fix the failing test"
      firsthand mark verify published/*.traj.json --key mark.key --owner 42
    """


@command.command()
@click.option("-o", "--output", type=_FILE, required=True, help="The file to create.")
def keygen(output: Path) -> None:
    """Make a key. Whoever holds it can both mark and verify.

    \b
    Example:
      firsthand mark keygen -o mark.key
    """
    from firsthand.marking.sources import write_key

    say(f"Wrote key {write_key(output).id} to {one_line(str(output))}. Keep it where no agent can read it.")


@command.command()
@click.argument("records", metavar="RECORD...", nargs=-1, required=True, type=click.Path(exists=True))
@_marking_options("", required=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="A folder.")
@click.option("--with-secrets", is_flag=True, help="Write the actions even though they hold secrets.")
def simulate(records: tuple[str, ...], marking: "Marking", out: Path, with_secrets: bool) -> None:
    """Mark existing records for evaluation, executing nothing.

    Writes a JSON Lines file for each record, with an action and its status on each line.

    \b
    Example:
      firsthand mark simulate runs/*.traj.json --key mark.key --owner 42 --out marked
    """
    from firsthand.cli.files import check_outputs, write_output
    from firsthand.marking.sources import expand, output_names, simulated
    from firsthand_reconciler.watermark.actions import to_lines

    sources = list(map(Path, expand(records)))
    outputs = [out / name for name in output_names(sources)]
    check_outputs({f"--out ({path.name})": path for path in outputs}, [*sources, marking.key_path])
    marked = [simulated(marking.key, marking.settings, path, with_secrets=with_secrets) for path in sources]
    for path, trajectory in zip(outputs, marked, strict=True):
        write_output(path, to_lines(trajectory).encode())
    actions = [action for trajectory in marked for action in trajectory]
    seals, rewrites = sum(a.seal is not None for a in actions), sum(a.canonical.carried for a in actions)
    share = seals / max(len(actions) - seals, 1)
    say(f"Marked trajectories in {one_line(str(out))}: {len(marked)}")
    say(f"Reads rewritten: {rewrites}. Seals added: {seals} ({share:.1%} more actions).")
    say("This is a simulation: the rewrites and seals were not executed.")


@command.command(context_settings={"allow_interspersed_args": False})
@_marking_options("", required=True)
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def run(marking: "Marking", argv: tuple[str, ...]) -> None:
    """Mark a live run, with no witnesses and no ledger. Exits as CMD does.

    \b
    Example:
      firsthand mark run --key mark.key --owner 42 -- mini -t "fix the failing test"
    """
    import asyncio

    from firsthand.run.sandbox import supervise

    with marking.serving() as service:
        status = asyncio.run(supervise(list(argv), env=service.environment(os.environ), cwd=Path.cwd()))
    for warning in service.warnings():
        tell(warning)
    sys.exit(status if status >= 0 else 128 - status)


@command.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_marking_options("", required=True)
@click.option(
    "--run", "runs", metavar="RUN|BUNDLE", multiple=True, help="The witnessed run of each FILE in turn."
)
@click.option("--trust", type=_FILE, help="The trust file for runs and bundles.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@secrets_option
def verify(
    files: tuple[str, ...],
    marking: "Marking",
    runs: tuple[str, ...],
    trust: Path | None,
    as_json: bool,
    with_secrets: bool,
) -> None:
    """Decide a batch's owner, and find where each trajectory was changed.

    A FILE is a list of actions as `simulate` writes it, a harness's record, a folder of either, a bundle
    or a run in the ledger. Exits 0 if the owner is accepted and there is no alarm, 1 on an alarm or another
    owner, and 3 if the evidence is too little to tell.

    \b
    Examples:
      firsthand mark verify marked/*.jsonl --key mark.key --owner 42
      firsthand mark verify published.traj.json --run last --key mark.key --owner 42
    """
    from firsthand.marking.sources import expand
    from firsthand.marking.verification import verify_batch

    report = verify_batch(
        marking.key, marking.settings, expand(files), runs, trust, with_secrets=with_secrets
    )
    if as_json:
        say_json(report.to_json(), indent=2)
    else:
        _print_trajectories(report)
        _print_owner(report)
    sys.exit(Exit.FINDINGS if report.contradicted else Exit.INCOMPLETE if report.incomplete else Exit.HOLDS)


def _print_trajectories(report: "Report") -> None:
    for checked in report.trajectories:
        if checked.alarms or checked.gaps:
            say(one_line(checked.path), bold=True)
        for alarm in checked.alarms:
            say(f"  {one_line(_described(alarm))}", colour="red")
        for gap in checked.gaps:
            say(f"  incomplete: {one_line(gap)}", colour="yellow")
    total = len(report.trajectories)
    unmarked = sum(not checked.has_mark for checked in report.trajectories)
    if unmarked:
        say(f"Found no mark in {unmarked} of {total} {'trajectory' if total == 1 else 'trajectories'}.")
    if unmarked < total:
        alarmed = sum(bool(checked.alarms) for checked in report.trajectories)
        unchecked = "" if report.settings.has_seals else " Seals were not checked."
        say(f"Trajectories with alarms: {alarmed} of {total}.{unchecked}")


def _described(alarm: "Alarm") -> str:
    if alarm.kind == "unsealed":
        return alarm.message
    span = f"{alarm.first}" if alarm.first == alarm.last else f"{alarm.first}-{alarm.last}"
    where = f"action {span}" if alarm.region == "action" else f"{alarm.region} at {span}"
    return f"{where}: {alarm.kind.replace('_', ' ')}: {alarm.message}"


def _print_owner(report: "Report") -> None:
    owner = report.owner
    colour = {"accept": "green", "reject": "red", "abstain": "yellow"}[owner.decision]
    say(f"Owner {owner.claimed}: {owner.decision} ({owner.reason}).", colour=colour)
    if owner.decision == "accept":
        say(f"The chance of that with a wrong key is at most {owner.false_accept_bound:.2g}.")
    if owner.needed and any(checked.has_mark for checked in report.trajectories):
        estimate = f": about {owner.needed.trajectories} more trajectories like these" * bool(
            owner.needed.trajectories
        )
        say(f"Needed: marked reads of at least {owner.needed.slots} more file names{estimate}.")
