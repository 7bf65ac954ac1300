"""What every command prints with. An agent's text reaches a terminal only through `plain`."""

import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    HOLDS = 0
    FINDINGS = 1
    COULD_NOT_CHECK = 2
    INCOMPLETE = 3
    INTERRUPTED = 128 + signal.SIGINT
    READER_LEFT = 128 + signal.SIGPIPE


def plain(text: str) -> str:
    """Spells out whatever a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """`plain`, for text that must not be able to start a line or a column of its own."""
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Prints a line, in colour only on a terminal and without NO_COLOR."""
    text = plain(text)
    if (colour or bold) and not os.environ.get("NO_COLOR"):
        text = click.style(text, fg=colour, bold=bold or None)
    try:
        click.echo(text, err=err)
    except BrokenPipeError:
        # click would exit 1, which means "findings".
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Exit.READER_LEFT)


def say_json(value: object, *, indent: int | None = None) -> None:
    say(json.dumps(value, indent=indent).replace("\x7f", "\\u007f"))


def tell(text: str) -> None:
    """A remark on standard error, where it cannot mix with `--json` or a harness's own output."""
    say(f"firsthand: {text}", err=True)


def complain(text: str) -> None:
    """An error may quote its input, so it is always masked."""
    from firsthand_reconciler.secrets import Secrets

    say(f"firsthand: {Secrets(os.environ).mask(text)}", colour="red", err=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `report(done, total)`, which draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(one_line(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
