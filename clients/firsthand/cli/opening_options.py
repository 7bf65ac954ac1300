"""The options that `firsthand run` and `firsthand init` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from firsthand.cli.output import one_line
from firsthand.run.openings.wishes import Group, Wishes

_Command = Callable[..., Any]
_PORT = click.IntRange(1, 65535)


def _labels(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if "=" not in text.lstrip("=") or text.startswith("="):
            raise click.BadParameter(f"write {one_line(text)!r} as NAME=VALUE")
    return dict(text.split("=", 1) for text in given)


def _groups(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[Group, ...]:
    try:
        return tuple(Group(word.strip()) for words in given for word in words.split(","))
    except ValueError:
        raise click.BadParameter(f"write one of {', '.join(Group)}; a host goes after --allow-host") from None


label_option = click.option(
    "--label", "labels", multiple=True, metavar="NAME=VALUE", callback=_labels, help="A label to search by."
)


def opening_options(function: _Command) -> _Command:
    """Five options that reach the command as one argument, `wishes`."""

    @click.option(
        "--allow",
        "groups",
        multiple=True,
        metavar="|".join(Group),
        callback=_groups,
        help="Open the package registries and your mirrors, this repository's remotes, or your ssh agent.",
    )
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
        type=_PORT,
        help="Let the harness reach this port on loopback.",
    )
    @click.option(
        "--allow-socket",
        "sockets",
        multiple=True,
        metavar="PATH",
        help="Let the harness reach this Unix socket.",
    )
    @click.option(
        "--publish",
        "published",
        multiple=True,
        metavar="PORT",
        type=_PORT,
        help="Let you reach the harness's server on this port, at localhost.",
    )
    @functools.wraps(function)
    def with_wishes(**given: Any) -> Any:
        wished = {name: given.pop(name) for name in ("groups", "hosts", "ports", "sockets", "published")}
        return function(wishes=Wishes(**wished), **given)

    return with_wishes
