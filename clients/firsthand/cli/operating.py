"""What the operator's commands share: the database that they work on, named or embedded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from firsthand.home import Home
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand_ledger.admin import Admin

_Function = TypeVar("_Function", bound=Callable[..., None])


def database_option_for(purpose: str) -> Callable[[_Function], _Function]:
    return click.option(
        "--database", metavar="URL", envvar="FIRSTHAND_DATABASE", show_envvar=True, help=purpose
    )


database_option = database_option_for(
    "A shared ledger's PostgreSQL, as its owner. Without it, the embedded ledger."
)


@dataclass(frozen=True)
class Place:
    database: str
    state: Path  # holds the keys
    credentials: Path


@contextmanager
def place_of(
    database: str | None, authorities: Sequence[str] = (), *, create: bool = False
) -> Iterator[Place]:
    """The named database, else the embedded one. Only with `create` may it hold no ledger yet."""
    from firsthand.sdk.choosing import refuse_to_mistake_the_database, require_embedded

    home = Home.find()
    if database:
        yield Place(database, home.root, home.credentials)
        return
    refuse_to_mistake_the_database(home)
    if not create:
        require_embedded(home)
    from firsthand_ledger.embedded import EmbeddedServer
    from firsthand_ledger.embedded.cluster import EmbeddedCluster

    # It stops PostgreSQL even if this command is killed. It seals too, so it needs the same authorities.
    keeper = EmbeddedServer(home.embedded, authorities)
    try:
        yield Place(EmbeddedCluster(home.embedded).database, home.embedded, home.embedded_credentials)
    finally:
        keeper.stop()


def refuse_to_mistake_the_ledger(database: str | None) -> None:
    from firsthand.sdk.choosing import EMBEDDED, named_server

    if not database and named_server() not in ("", EMBEDDED):
        raise FirsthandError(
            "FIRSTHAND_SERVER is set, but this command works on the ledger's database, not through its server. "
            "Give --database URL."
        )


@contextmanager
def administering(database: str | None, *, create: bool = False) -> Iterator[tuple["Admin", Place]]:
    """An administrator's connection. Only with `create` is a ledger made where there is none."""
    from firsthand_ledger.admin import Admin
    from firsthand_ledger.database import connected
    from firsthand_ledger.presence import origin_in

    refuse_to_mistake_the_ledger(database)
    with place_of(database, create=create) as place, connected(place.database) as connection:
        if not create and origin_in(connection) is None:
            raise FirsthandError(
                f"the database {connection.info.dbname} holds no ledger. Check --database and FIRSTHAND_DATABASE; "
                "`firsthand serve` or `firsthand writers add` makes a new one."
            )
        admin = Admin(connection, place.state)
        if not database:  # so that the next run asks which writers it may use, before it starts
            Home.find().known(admin.origin).unlink(missing_ok=True)
        yield admin, place
