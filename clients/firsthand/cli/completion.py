"""`firsthand completion`."""

import click
from click.shell_completion import get_completion_class

from firsthand.cli.output import say


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the shell's completion script.

    \b
    Examples:
      eval "$(firsthand completion bash)"
      firsthand completion fish > ~/.config/fish/completions/firsthand.fish
    """
    completer = get_completion_class(shell)
    assert completer
    say(completer(context.find_root().command, {}, "firsthand", "_FIRSTHAND_COMPLETE").source())
