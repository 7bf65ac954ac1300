"""The page of commands, from their help."""

import inspect
import textwrap
from collections.abc import Iterator

import click

from firsthand.cli import SECTIONS, root
from scripts.reference.markdown import table

_UNWRAPPED = "\b\n"


def page() -> Iterator[str]:
    """Its paragraphs."""
    yield "# Commands"
    yield "This page has what `firsthand COMMAND --help` prints. [Results](results.md) explains the exit codes."
    top = click.Context(root, info_name="firsthand")
    for title, names in SECTIONS.items():
        yield f"## {title}"
        for name in names:
            yield from _command(name, root, top)


def _command(name: str, group: click.Group, above: click.Context) -> Iterator[str]:
    command = group.get_command(above, name)
    assert command is not None
    context = click.Context(command, info_name=name, parent=above)
    yield f"### {context.command_path}"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield from map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
    options = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    yield table(("Option", "Meaning"), ((f"`{option}`", " ".join(text.split())) for option, text in options))
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from _command(inner, command, context)


def _paragraph(text: str) -> str:
    if not text.startswith(_UNWRAPPED):
        return text
    lines = text.removeprefix(_UNWRAPPED)
    if lines.startswith("Example"):
        return f"```console\n{textwrap.dedent(lines.partition(chr(10))[2])}\n```"
    return f"```text\n{lines}\n```"
