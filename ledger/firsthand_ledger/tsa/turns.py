"""When each authority may be asked again. It is kept in the database, so it holds across processes and hosts."""

from dataclasses import dataclass

from firsthand_ledger.database import connected

_LONGEST_PAUSE_SECONDS = 86_400

# A turn that was noted in the future was noted before the clock was set back.
_TAKE = """
    INSERT INTO firsthand.authority_turns AS turn VALUES (%s, now(), now() + make_interval(secs => %s))
    ON CONFLICT (authority) DO UPDATE SET (noted_at, next_at) = (excluded.noted_at, excluded.next_at)
    WHERE turn.next_at <= now() OR turn.noted_at > clock_timestamp() + '1 minute' RETURNING true"""
_WAIT = """
    SELECT date_part('epoch', next_at - now()), has_failed FROM firsthand.authority_turns WHERE authority = %s"""
_END = """
    UPDATE firsthand.authority_turns
    SET (noted_at, next_at, has_failed) = (now(), now() + make_interval(secs => %s), %s) WHERE authority = %s"""


@dataclass(frozen=True)
class Wait:
    """Until an authority's next turn."""

    seconds: float
    has_failed: bool  # the last time that it was asked


class Turns:
    """Each call blocks, and makes a connection of its own."""

    def __init__(self, database: str, interval: float) -> None:
        self._database, self.interval = database, interval

    def take(self, authority: str) -> Wait | None:
        """None if the authority may be asked now. Nobody else then gets a turn for an interval."""
        with connected(self._database) as connection:
            if connection.execute(_TAKE, [authority, self.interval]).fetchone():
                return None
            ((seconds, has_failed),) = connection.execute(_WAIT, [authority])
            return Wait(max(0.0, seconds), has_failed)

    def end(self, authority: str, pause: float, *, has_failed: bool) -> None:
        """The pause counts from the answer, since the request may have been slow to arrive."""
        with connected(self._database) as connection:
            connection.execute(_END, [min(pause, _LONGEST_PAUSE_SECONDS), has_failed, authority])
