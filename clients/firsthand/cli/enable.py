"""`firsthand enable`."""

import os
import shlex

import click

from firsthand.cli.approve import require_user
from firsthand.cli.output import one_line, say
from firsthand_proto.errors import FirsthandError


@click.command("enable")
def command() -> None:
    """Witness every run of a known harness in your approved projects.

    Typing `claude` or `codex` there is then `firsthand run -- claude`. Elsewhere nothing changes. It adds
    one line to your shell's start-up files, which `firsthand disable` takes out again.

    \b
    Examples:
      firsthand init && firsthand enable
    """
    from firsthand.home import Home
    from firsthand.project import shells, shims

    require_user()
    home = Home.find()
    shells.unhook(home, os.environ)
    installed = shims.install(home, os.environ)
    hooked = dict(shells.hook(home, os.environ))
    for path, error in hooked.items():
        if error:
            say(one_line(f"Could not change {path} ({error.strerror}). Add this line at its end yourself:"))
            say(one_line(f"  {os.fsdecode(shells.line_for(path, home))}"))
        else:
            say(one_line(f"Added a line to {path}."))
    if any(hooked.values()):
        raise FirsthandError("Firsthand is not switched on in every shell")
    say(
        f"In an approved project, typing {' or '.join(installed) or 'a known harness'} is now a witnessed run."
    )
    say("That holds in new terminals. In this one, or for a script:")
    say(one_line(f'  export PATH={shlex.quote(str(shims.folder(home) / "bin"))}:"$PATH"'))
