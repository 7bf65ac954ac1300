"""Runs the Merkle functions, which do no I/O, over the nodes in the database."""

from collections.abc import Callable
from typing import TypeVar

from firsthand_ledger.database import AsyncConnection, Pool, fetch_all
from firsthand_proto.errors import FirsthandError

_Result = TypeVar("_Result")
_Position = tuple[int, int]
_Read = Callable[[list[_Position]], list[bytes]]


class DamagedLogError(FirsthandError):
    pass


class _Unread(Exception):
    def __init__(self, positions: list[_Position]) -> None:
        self.positions = positions


async def over_tree(source: Pool | AsyncConnection, compute: Callable[[_Read], _Result]) -> _Result:
    """Calls `compute(read)`, and again after fetching the nodes that it asked for."""
    known: dict[_Position, bytes] = {}

    def read(positions: list[_Position]) -> list[bytes]:
        if unread := [position for position in positions if position not in known]:
            raise _Unread(unread)
        return [known[position] for position in positions]

    while True:
        try:
            return compute(read)
        except _Unread as unread:
            rows = await fetch_all(
                source,
                """SELECT n.* FROM unnest(%s::int[], %s::bigint[]) wanted (level, index), LATERAL (
                    SELECT level, index, hash FROM firsthand.nodes
                    WHERE level = wanted.level AND index = wanted.index OFFSET 0
                ) n""",
                *map(list, zip(*unread.positions, strict=True)),
            )
            known.update({(level, index): digest for level, index, digest in rows})
            if any(position not in known for position in unread.positions):
                raise DamagedLogError("nodes of the log's tree are missing from the database") from None
