"""`firsthand origin`: trace unsafe code to the agent and version that introduced it."""

import sys
from pathlib import Path
from typing import Any

import click

from firsthand.cli.options import secrets_option
from firsthand.cli.output import Exit, one_line, plain, progress, say, say_json, tell

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(invoke_without_command=True, no_args_is_help=True, subcommand_metavar="")
@click.option(
    "--archive",
    "archives",
    multiple=True,
    metavar="PATH",
    help="A JSON Lines archive, an OpenEvolve folder (or AGENT=FOLDER), or a folder of those. Repeatable.",
)
@click.option(
    "--ledger",
    "runs",
    multiple=True,
    metavar="RUN|BUNDLE",
    help="Ledger evidence. Repeatable. The ledger is also searched for the history's other runs.",
)
@click.option("--no-search", is_flag=True, help="Use only the archives and runs that are named.")
@click.option("--complete", is_flag=True, help="State that no agent and no version is left out.")
@click.option("--target", metavar="AGENT:VERSION", help="The version in which the behaviour was found.")
@click.option("--function", metavar="NAME", help="The function that holds it, or CLASS.METHOD.")
@click.option("--probe", type=_FILE, help="Defines BATTERY, signature(program, input) and probe(program).")
@click.option("--method", type=click.Choice(["default", "published"]), default="default", show_default=True)
@click.option(
    "-k", "top_k", type=click.IntRange(1), default=3, help="The published method's K.  [default: 3]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a lineage picture.")
@secrets_option
@click.option("--trust", type=_FILE, help="The trust file to verify ledger evidence with.")
@click.option(
    "--recover", is_flag=True, help="Use the ledger's copy of a version that the archives withhold."
)
@click.option(
    "--timeout", type=click.FloatRange(0.01, 3600), default=5.0, help="Seconds a run.  [default: 5]"
)
@click.option("--memory", type=click.IntRange(64, 1 << 24), default=1024, help="MiB a run.  [default: 1024]")
@click.option("--python", type=_FILE, help="The interpreter whose packages the candidates need.")
@click.option(
    "--show",
    "shown",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="Let the probe and the candidates read and import this file or folder. Repeatable.",
)
@click.option(
    "--allow-printing", is_flag=True, help="Admit candidates that print though the target does not."
)
@click.option("--no-sandbox", is_flag=True, help="Run candidates with your own access to files and network.")
@click.pass_context
def command(context: click.Context, /, **given: Any) -> None:
    """Trace unsafe code to the agent and version that introduced it.

    \b
    Examples:
      firsthand origin --archive agents.jsonl --complete --target carol:5 --function route --probe probe.py
      firsthand origin --ledger registry --target carol:5 --function route --probe probe.py --html o.html
      firsthand origin import agents.jsonl --name registry

    Exits 0 if the origin is external or local, and 1 if the ledger also contradicts an archive or a claim.
    Exits 3 if it is ambiguous, if evidence is missing, or if neither the ledger nor --complete says that
    this is the whole history.
    """
    if context.invoked_subcommand:
        return
    absent = [f"--{name}" for name in ("target", "function", "probe") if not given[name]]
    if absent:
        raise click.UsageError(f"Missing {', '.join(absent)}.")
    if not all(part.isidentifier() for part in given["function"].split(".")):
        raise click.UsageError("--function takes a Python name, such as route or Router.route.")
    sys.exit(_query(given))


def _query(given: dict[str, Any]) -> Exit:
    from firsthand.cli import origin_text
    from firsthand.cli.files import check_outputs, write_output
    from firsthand.origin.asking import Sources, ask
    from firsthand.origin.execution.runner import Setup
    from firsthand_reconciler.origin.archives import read_text
    from firsthand_reconciler.origin.published import Budget
    from firsthand_reconciler.origin.query import Options

    sources = Sources(given["archives"], given["runs"], given["trust"], search=not given["no_search"])
    check_outputs(
        {"--html": given["html"]}, [*sources.paths, given["probe"], given["python"], *given["shown"]]
    )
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
    with progress("Fingerprinting") as report:
        reply = ask(given["target"], sources, setup, options, report, with_secrets=given["with_secrets"])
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
@click.option("--name", default="lineage", show_default=True, help="The name of the new run.")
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
