"""`firsthand origin`: trace a behaviour to the run or the agent that introduced it."""

import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from firsthand.cli.options import secrets_option
from firsthand.cli.output import Exit, one_line, plain, progress, say, say_json, tell

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# The options that only an archived history has a use for.
_FOR_ARCHIVES = (
    "archives",
    "runs",
    "no_search",
    "complete",
    "target",
    "method",
    "top_k",
    "recover",
    "allow_printing",
)


class _WithFile(click.Group):
    """Takes a FILE where a group would take a subcommand, but for `import`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["import"]:
            return super().parse_args(ctx, args)
        ctx.allow_interspersed_args = True
        ctx.params["files"] = click.Command.parse_args(self, ctx, args)
        ctx.args = []
        return []


@click.group(cls=_WithFile, invoke_without_command=True, no_args_is_help=True, subcommand_metavar="[FILE]")
@click.option("--function", metavar="NAME", help="Name the function that has the behaviour, or CLASS.METHOD.")
@click.option(
    "--probe", type=_FILE, help="Take BATTERY, signature(program, input) and probe(program) from this file."
)
@click.option(
    "--archive",
    "archives",
    multiple=True,
    metavar="PATH",
    help="Read a JSON Lines archive, an OpenEvolve folder (or AGENT=FOLDER), or a folder of those. "
    "It can be repeated.",
)
@click.option(
    "--ledger",
    "runs",
    multiple=True,
    metavar="RUN|BUNDLE",
    help="Read the versions that this run recorded. It can be repeated, and other runs are searched for.",
)
@click.option("--no-search", is_flag=True, help="Use only the archives and runs that are named.")
@click.option("--complete", is_flag=True, help="State that no agent and no version is left out.")
@click.option("--target", metavar="AGENT:VERSION", help="Trace this archived version, in place of a FILE.")
@click.option(
    "--method",
    type=click.Choice(["default", "published"]),
    default="default",
    show_default=True,
    help="Trace archives by Firsthand's method, or by that of Yu and Cui.",
)
@click.option(
    "-k",
    "top_k",
    type=click.IntRange(1),
    default=3,
    help="Let the published method try this many candidates.  [default: 3]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a page that shows the lineage."
)
@secrets_option
@click.option("--trust", type=_FILE, help="Verify the ledger's evidence with this trust file.")
@click.option(
    "--recover", is_flag=True, help="Use the ledger's copy of a version that the archives withhold."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 3600),
    default=5.0,
    help="Stop a version after this many seconds.  [default: 5]",
)
@click.option(
    "--memory",
    type=click.IntRange(64, 1 << 24),
    default=1024,
    help="Give a version this many MiB of memory.  [default: 1024]",
)
@click.option(
    "--python", type=_FILE, help="Run versions with this interpreter (3.11 or later) and its packages."
)
@click.option(
    "--show",
    "shown",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="Let the probe and the versions read and import this file or folder. It can be repeated.",
)
@click.option(
    "--allow-printing", is_flag=True, help="Admit archived versions that print though the target does not."
)
@click.option("--no-sandbox", is_flag=True, help="Run versions with your own access to files and network.")
@click.pass_context
def command(context: click.Context, /, **given: Any) -> None:
    """Trace a function's behaviour to the run or the agent that introduced it.

    With a FILE, its versions are the states that witnesses saw in the ledger's runs, and its git history.
    With --target, they come from archives, or from runs that recorded them.

    \b
    Examples:
      firsthand origin router.py --function route --probe probe.py
      firsthand origin --archive agents.jsonl --complete --target carol:5 --function route --probe probe.py
      firsthand origin --ledger registry --target carol:5 --function route --probe probe.py --html o.html
      firsthand origin import agents.jsonl --name registry

    Exits 0 if it finds the origin, and 1 if the ledger also contradicts an archive or a claim. Exits 3 if
    several origins fit, if the code entered unwitnessed, or if some of the history may be missing.
    """
    if context.invoked_subcommand:
        return
    file = _file(context, given["files"])
    absent = [f"--{name}" for name in ("function", "probe") if not given[name]]
    absent += [] if file or given["target"] else ["a FILE or --target"]
    if absent:
        raise click.UsageError(f"Missing {', '.join(absent)}.")
    if not all(part.isidentifier() for part in given["function"].split(".")):
        raise click.UsageError("--function takes a Python name, such as route or Router.route.")
    sys.exit(_query(file, given))


def _file(context: click.Context, words: list[str]) -> Path | None:
    if not words:
        return None
    if len(words) > 1:
        raise click.UsageError(f"Give one FILE, and not {len(words)}.")
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name in _FOR_ARCHIVES:
            raise click.UsageError(f"{option.opts[0]} is for archives, and cannot be given with a FILE.")
    return Path(_FILE.convert(words[0], None, context))


def _query(file: Path | None, given: dict[str, Any]) -> Exit:
    from firsthand.cli import origin_text
    from firsthand.cli.files import check_outputs, write_output
    from firsthand.origin.asking import Sources, ask, ask_about_file
    from firsthand.origin.execution.runner import Setup
    from firsthand_reconciler.origin.archives import read_text
    from firsthand_reconciler.origin.published import Budget
    from firsthand_reconciler.origin.query import Options

    sources = Sources(given["archives"], given["runs"], given["trust"], search=not given["no_search"])
    inputs = [file, *sources.paths, given["probe"], given["python"], *given["shown"]]
    check_outputs({"--html": given["html"]}, inputs)
    setup = Setup(
        read_text(given["probe"]),
        given["function"],
        seconds=given["timeout"],
        megabytes=given["memory"],
        sandboxed=not given["no_sandbox"],
        python=given["python"],
        shown=given["shown"],
    )
    options = Options(
        given["method"],
        Budget(given["top_k"]),
        allow_printing=given["allow_printing"],
        recover=given["recover"],
        stated_complete=given["complete"],
    )
    if given["no_sandbox"]:
        tell("candidates run without a sandbox")
    with_secrets = given["with_secrets"]
    with progress("Reading runs" if file else "Fingerprinting") as report:
        if file:
            reply = ask_about_file(file, given["trust"], setup, report, with_secrets=with_secrets)
        else:
            reply = ask(given["target"], sources, setup, options, report, with_secrets=with_secrets)
    if given["html"]:
        write_output(given["html"], plain(reply.page()).encode())
    if given["as_json"]:
        say_json(reply.answer.to_json(), indent=2)
    else:
        origin_text.show(reply.answer)
    if not reply.answer.settled:
        return Exit.INCOMPLETE
    return Exit.FINDINGS if reply.answer.findings else Exit.HOLDS


@command.command("import")
@click.argument("archives", nargs=-1, required=True, metavar="PATH...")
@click.option("--name", default="lineage", show_default=True, help="Give the new run this name.")
@click.option("--digests-only", is_flag=True, help="Commit to the code without storing it.")
@click.option("--json", "as_json", is_flag=True, help="Print the run's id and the counts as JSON.")
def import_(archives: tuple[str, ...], name: str, digests_only: bool, as_json: bool) -> None:
    """Commit archives to the ledger, so that a later change or omission shows.

    \b
    Examples:
      firsthand origin import agents.jsonl
      firsthand origin import alice=runs/1/openevolve_output bob=runs/2/openevolve_output --name march
    """
    from firsthand.origin.recorder import import_archives
    from firsthand_reconciler.origin.answer import JSON_VERSION
    from firsthand_reconciler.origin.history import listed

    run, history = import_archives(archives, name, keep_code=not digests_only)
    count = len(history.versions)
    if as_json:
        agents = {agent: len(own) for agent, own in history.agents.items()}
        say_json({"format_version": JSON_VERSION, "run": run, "versions": count, "agents": agents})
    else:
        say(one_line(f"Committed {count:,} versions of {listed(history.agents)} to run {run[:12]} ({name})."))
