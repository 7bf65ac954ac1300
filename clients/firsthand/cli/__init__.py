"""The `firsthand` command. Each subcommand is a module with a click object named `command`."""

import gc
import importlib
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import click

from firsthand.cli.output import Exit, complain
from firsthand_proto.errors import FirsthandError, VerificationError

SECTIONS = {
    "If you run agents": [
        *("demo", "run", "allow", "doctor", "init", "approve", "enable", "disable", "completion"),
    ],
    "If you review code": [
        *("blame", "check", "attest"),
        *("origin", "mark"),
    ],
    "If you audit runs": [
        *("runs", "audit", "show", "read", "usage", "index", "sql", "cite", "examine"),
        *("export", "verify", "verify-timestamp", "trust", "monitor"),
    ],
    "If you operate a ledger": [
        *("serve", "gateway", "writers", "keys", "anchor", "close", "erase", "expire", "hold"),
        *("upgrade", "bench"),
    ],
}
_HIDDEN = ("shim",)
# Those that look for runs, and so follow a project to its ledger.
_FOLLOW_THE_PROJECT = (
    *("blame", "check", "attest"),
    *("expire", "hold"),
    *("runs", "show", "audit", "cite", "examine", "export", "verify", "close", "erase", "origin", "doctor"),
    *("usage", "index"),
)


class _LazyGroup(click.Group):
    """Imports only the subcommand that was asked for, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*self.list_commands(ctx), *_HIDDEN):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(name, c.get_short_help_str(80)) for name, c in commands if c])


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="firsthand", prog_name="firsthand")
@click.pass_context
def root(context: click.Context) -> None:
    """Witness a coding agent's run, and audit the record that its harness wrote.

    \b
    Examples:
      firsthand demo
      firsthand run -- aider --message "fix the failing test"
      firsthand audit last --html report.html

    Checking commands exit 0 if the evidence holds, 1 on findings or tampering, 2 if they could not
    check, and 3 if nothing is contradicted but the evidence is incomplete.
    """
    if context.invoked_subcommand in _FOLLOW_THE_PROJECT and not os.environ.get("FIRSTHAND_SERVER"):
        from firsthand.home import Home
        from firsthand.project.files import approved_server

        with suppress(FileNotFoundError):  # the working folder has been deleted
            if server := approved_server(Home.find(), Path.cwd(), os.environ):
                os.environ["FIRSTHAND_SERVER"] = server


def main() -> None:
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    # Exit 1 means "findings", so no failure to check may leave with Python's or click's default of 1.
    try:
        sys.exit(root.main(prog_name="firsthand", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(Exit.COULD_NOT_CHECK)
    except click.Abort:
        sys.exit(Exit.INTERRUPTED)
    except Exception as error:
        if os.environ.get("FIRSTHAND_DEBUG"):
            traceback.print_exc()
        complain(_explain(error))
        sys.exit(Exit.FINDINGS if isinstance(error, VerificationError) else Exit.COULD_NOT_CHECK)


def _explain(error: Exception) -> str:
    if isinstance(error, FirsthandError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"internal error ({type(error).__name__}: {error}). Set FIRSTHAND_DEBUG=1 to see where it arose."
