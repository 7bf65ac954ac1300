"""For commands that run once, or again and again with `--every`."""

import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

import click

from firsthand.cli.output import Exit, complain
from firsthand_proto.errors import UnreachableError

every_option = click.option(
    "--every",
    metavar="SECONDS",
    type=click.FloatRange(0.1, 366 * 86400),
    help="Keep going at this interval, through outages, until there is a finding.",
)


def repeat(one_round: Callable[[], Exit], every: float | None) -> NoReturn:
    if every is None:
        sys.exit(one_round())
    # As an exception, so that what is open gets closed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    while True:
        try:
            if one_round() is Exit.FINDINGS:
                sys.exit(Exit.FINDINGS)
        except UnreachableError as error:
            complain(str(error))
        time.sleep(every)
