"""Options that the auditing commands share. `firsthand --help` imports this, so it stays light."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from firsthand.cli.output import Exit
from firsthand_proto.errors import FormatError
from firsthand_proto.text import now_us, parse_time, to_us

_Command = TypeVar("_Command", bound=Callable[..., Any])

EXITS = {
    "contradicted": Exit.FINDINGS,
    "unchecked": Exit.COULD_NOT_CHECK,
    "incomplete": Exit.INCOMPLETE,
    "corroborated": Exit.HOLDS,
}

_AGO = re.compile(r"(\d+(?:\.\d+)?)\s*(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?:\s+ago)?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAY_US = 86_400_000_000
_LATEST_US = 1 << 57

trust_option = click.option(
    "--trust",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    is_eager=True,  # FILE:LINE is looked up with it
    help="The trust file that pins the ledger's keys, for a run from elsewhere.",
)
record_option = click.option(
    "--record",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="The record as it was handed in, a file or a folder. Default: the ledger's copy.",
)
mark_key_option = click.option(
    "--mark-key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="KEY",
    help="The key of a watermarked run.",
)
secrets_option = click.option(
    "--with-secrets", is_flag=True, help="Leave keys, tokens and passwords as they are, unmasked."
)


def run_filters(command: _Command) -> _Command:
    """Adds the options whose values `ledger_filters` takes."""
    for option in (
        click.option("--label", multiple=True, metavar="NAME=VALUE", help="Only runs with this label."),
        click.option("--name", metavar="NAME", help="Only runs of this name."),
        click.option("--team", metavar="NAME", help="Only runs of this team."),
        click.option("--harness", metavar="NAME", help="Only runs of this harness."),
        click.option("--until", metavar="TIME", help="Opened up to then. A date includes its whole day."),
        click.option(
            "--since", metavar="TIME", help="Opened from then: a date, a time (UTC), or an age like 2h."
        ),
    ):
        command = option(command)
    return command


def ledger_filters(
    since: str | None,
    until: str | None,
    harness: str | None,
    name: str | None,
    label: Sequence[str],
    team: str | None,
) -> dict[str, Any]:
    if any("=" not in pair for pair in label):
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--label")
    filters = {
        "opened_from_us": _moment(since, "--since"),
        "opened_until_us": _moment(until, "--until", end_of_day=True),
        "harness": harness,
        "name": name,
        "team": team,
        "labels": dict(pair.split("=", 1) for pair in label),
    }
    return {key: value for key, value in filters.items() if value}


def _moment(text: str | None, option: str, *, end_of_day: bool = False) -> int | None:
    if text is None:
        return None
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return max(1, now_us() - int(min(float(ago[1]) * _SECONDS[ago[2][0]] * 1e6, _LATEST_US)))
    if word in ("today", "yesterday"):
        moment = (now_us() // _DAY_US - (word == "yesterday")) * _DAY_US
    else:
        try:
            # Eight digits are a date, since as epoch seconds they would fall before 1974.
            moment = to_us(parse_time(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.strip())))
        except FormatError as error:
            raise click.BadParameter(f"{error}, or as an age like 2h", param_hint=option) from error
    whole_day = end_of_day and ":" not in word and moment % _DAY_US == 0
    return max(1, moment + (_DAY_US - 1 if whole_day else 0))
