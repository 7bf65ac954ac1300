"""Opening, closing and finding runs."""

import os
import re
from typing import Any

from grpc import StatusCode
from psycopg.types.json import Jsonb

from firsthand_ledger.database import AsyncConnection, Pool, confirm_durable, fetch_all, fetch_one
from firsthand_ledger.sealer import Sealer
from firsthand_ledger.server import small_runs
from firsthand_ledger.server.attendance import Attendance
from firsthand_ledger.server.callers import Caller, Callers
from firsthand_ledger.server.refusals import Refusal
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.leaves import Opening
from firsthand_proto.statements import Closing, Head, Manifest, Member, Signed
from firsthand_proto.text import now_us, to_us
from firsthand_proto.v1 import ledger_pb2 as messages

_PAGE_RUNS = 200
_IS_HELD = "EXISTS (SELECT FROM firsthand.holds WHERE run = id AND released_at IS NULL)"
_LAST_WRITTEN = """greatest(runs.received_at, (
    SELECT max(last.received_at) FROM firsthand.chains chain, LATERAL (
        SELECT received_at FROM firsthand.events WHERE (run, writer, seq) = (id, chain.writer, chain.seq)
    ) last WHERE chain.run = id AND chain.writer = ANY(writers)
))"""
_SELECT = f"""
    SELECT id, name, manifest, closing, number, runs.received_at, filed ->> 'verdict', stage, team, {_IS_HELD}
    FROM firsthand.runs
    LEFT JOIN firsthand.verdicts ON verdicts.run = id LEFT JOIN firsthand.erasures ON erasures.run = id"""


class Runs:
    def __init__(
        self, origin: str, pool: Pool, callers: Callers, sealer: Sealer, attendance: Attendance
    ) -> None:
        self._origin, self._pool, self._sealer, self._attendance = origin, pool, sealer, attendance
        self._callers = callers

    async def open(self, request: messages.OpenRunRequest, caller: Caller) -> messages.Run:
        signed = (
            Signed.decode(request.signed_manifest)
            if request.signed_manifest
            else self._draft(request, caller)
        )
        manifest = signed.read(Manifest)
        if manifest.ledger != self._origin:
            raise FormatError(f"the manifest is for another ledger; this is {self._origin}")
        if manifest.opener != caller.name:
            raise Refusal(StatusCode.PERMISSION_DENIED, "only the manifest's opener can open the run")
        _check_signed_by(signed, caller.key)
        team = await self._team_of(manifest, request.agent_token, caller)
        await self._sealer.seal_identities()
        async with self._pool.connection() as connection, connection.transaction():
            await _check_members(connection, manifest, caller.team)
            await _store(connection, signed, manifest, team)
            run = _message(await fetch_one(connection, f"{_SELECT} WHERE id = %s", signed.digest))
        run.ClearField("held")  # an opener is no auditor, and may open an old run again
        self._attendance.note_opening(signed.digest, caller.name, caller.peer)
        return run

    async def attend(
        self, request: messages.AttendRunsRequest, caller: Caller
    ) -> messages.AttendRunsResponse:
        closed = await self._attendance.answer(caller.name, [run_key(run) for run in request.runs])
        return messages.AttendRunsResponse(closed=[run.hex() for run in closed])

    async def close(self, request: messages.CloseRunRequest, caller: Caller) -> messages.CloseRunResponse:
        signed = Signed.decode(request.signed_closing) if request.signed_closing else None
        run = run_key(signed.read(Closing).run if signed else request.run)
        if caller.audits:
            await self._prepare_for_auditor(run, caller)
        async with self._pool.connection() as connection, connection.transaction():
            row = await fetch_one(
                connection,
                "SELECT manifest, closing, team, writers FROM firsthand.runs WHERE id = %s FOR NO KEY UPDATE",
                run,
            )
            if row is None or not (caller.may_know_of(row[2]) or caller.name in row[3]):
                raise Refusal(StatusCode.NOT_FOUND, f"there is no run {run.hex()}")
            manifest = Signed.decode(row[0]).read(Manifest)
            if not caller.audits and caller.name != manifest.opener:
                raise Refusal(StatusCode.PERMISSION_DENIED, "only its opener or an auditor can close a run")
            if row[1] is None:
                signed = await _close(connection, manifest, signed, caller)
            elif signed is None or signed.encode() == row[1]:
                signed = Signed.decode(row[1])
                await confirm_durable(connection)
            else:
                raise Refusal(StatusCode.ALREADY_EXISTS, "the run is closed already, by another closing")
        return messages.CloseRunResponse(signed_receipt=(await self._sealer.receipt(run, signed)).encode())

    async def search(
        self, request: messages.SearchRunsRequest, caller: Caller
    ) -> messages.SearchRunsResponse:
        conditions = search_conditions(request)
        where = " AND ".join(conditions) or "true"
        limit = page_size(request.limit, small_runs.PAGE_RUNS if request.with_events else _PAGE_RUNS)
        query = f"{_SELECT} WHERE {where} ORDER BY number DESC LIMIT %s"
        rows = await fetch_all(caller.login.pool, query, *conditions.values(), limit)
        page = messages.SearchRunsResponse(runs=map(_message, rows))
        if request.with_events:
            await small_runs.add_events(page, caller)
        return page

    async def _team_of(self, manifest: Manifest, agent_token: str, opener: Caller) -> str | None:
        if not (agent_token or manifest.agent):
            return opener.team
        if not agent_token:
            raise Refusal(
                StatusCode.PERMISSION_DENIED, "a manifest that names an agent needs that agent's token"
            )
        agent = await self._callers.identify(agent_token)
        if agent.name != manifest.agent or agent.standing is not Standing.HARNESS:
            message = "the agent's token must be that of the manifest's agent, a writer of harness standing"
            raise Refusal(StatusCode.PERMISSION_DENIED, message)
        if opener.team not in (None, agent.team):
            raise Refusal(StatusCode.PERMISSION_DENIED, "this gateway opens runs for its own team only")
        return agent.team

    async def _prepare_for_auditor(self, run: bytes, auditor: Caller) -> None:
        if await fetch_one(
            auditor.login.pool, "SELECT 1 FROM firsthand.runs WHERE id = %s AND closing IS NULL", run
        ):
            await self._attendance.refuse_if_active(run)
        await self._sealer.seal_identities()

    def _draft(self, request: messages.OpenRunRequest, caller: Caller) -> Signed:
        if caller.key:
            raise FormatError("a signing writer opens a run with a signed manifest")
        writers = (Member(caller.name, caller.standing, b""),)
        facts: dict[str, Any] = {"name": request.name, "labels": dict(request.labels)}
        return Signed.by(
            None, Manifest(self._origin, os.urandom(16), now_us(), caller.name, writers, **facts)
        )


def run_key(run: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{64}", run):
        raise FormatError("a run's id is 64 hex digits")
    return bytes.fromhex(run)


def page_size(asked: int, most: int) -> int:
    if asked < 0:
        raise FormatError("the limit cannot be negative")
    return min(asked or most, most)


def _check_signed_by(signed: Signed, key: bytes) -> None:
    if signed.key != key:
        raise Refusal(StatusCode.PERMISSION_DENIED, "the statement is not signed with the caller's key")
    if key or signed.signature:
        signed.verify()


async def _check_members(connection: AsyncConnection, manifest: Manifest, team: str | None) -> None:
    # The lock puts this opening wholly before or wholly after a revocation, in the log too.
    enrolled = await fetch_all(
        connection,
        """SELECT name, standing, key FROM firsthand.writers
        WHERE name = ANY(%s) AND team IS NOT DISTINCT FROM %s AND revoked_at IS NULL FOR SHARE""",
        [member.name for member in manifest.writers],
        team,
    )
    for member in manifest.writers:
        if (member.name, member.standing, member.key) not in enrolled:
            message = f"{member.name} is not enrolled with that standing and key in the opener's team, or is revoked"
            raise Refusal(StatusCode.FAILED_PRECONDITION, message)


async def _store(connection: AsyncConnection, signed: Signed, manifest: Manifest, team: str | None) -> None:
    run, writers = signed.digest, [member.name for member in manifest.writers]
    if not await fetch_one(
        connection,
        """INSERT INTO firsthand.runs (id, manifest, name, harness, labels, opened_us, team, agent, writers)
        VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING true""",
        *(run, signed.encode(), manifest.name, manifest.harness, Jsonb(manifest.labels), manifest.opened_us),
        *(team, manifest.agent or None, writers),
    ):
        await confirm_durable(connection)
        return
    await connection.execute(
        "INSERT INTO firsthand.chains (run, head, writer, key) SELECT %s, %s, unnest(%s::text[]), unnest(%s::bytea[])",
        [run, run, writers, [member.key for member in manifest.writers]],
    )
    await _log(connection, run, Opening.of(manifest).encode())


async def _close(
    connection: AsyncConnection, manifest: Manifest, signed: Signed | None, caller: Caller
) -> Signed:
    run = bytes.fromhex(manifest.run)
    rows = await fetch_all(
        connection,
        "UPDATE firsthand.chains SET finished = true WHERE run = %s RETURNING writer, seq, head",
        run,
    )
    found = {row[0]: Head(*row) for row in rows}
    heads = tuple(found[member.name] for member in manifest.writers)
    signed = signed or Signed.by(None, Closing(manifest.run, caller.name, now_us(), heads))
    closing, member = signed.read(Closing), manifest.member(caller.name)
    if closing.closer != caller.name:
        raise Refusal(StatusCode.PERMISSION_DENIED, "the closing is in another writer's name")
    _check_signed_by(signed, member.key if member else caller.key)
    if closing.heads != heads:
        raise Refusal(StatusCode.FAILED_PRECONDITION, "the closing does not name the chains' present heads")
    await connection.execute(
        "UPDATE firsthand.runs SET closing = %s, closing_digest = %s WHERE id = %s",
        [signed.encode(), signed.digest, run],
    )
    await _log(connection, run, signed.encode())
    return signed


async def _log(connection: AsyncConnection, run: bytes, leaf: bytes) -> None:
    await connection.execute("INSERT INTO firsthand.pending (run, leaf) VALUES (%s, %s)", [run, leaf])


def search_conditions(request: messages.SearchRunsRequest) -> dict[str, object]:
    """Each SQL condition with its one parameter, over `runs` joined with `verdicts` and `erasures`."""
    if not re.fullmatch("[0-9a-fA-F]{0,64}", request.id_prefix):
        raise FormatError("an id prefix is at most 64 hex digits")
    wanted: dict[str, object] = {
        "id >= %s": request.id_prefix and bytes.fromhex(request.id_prefix.ljust(64, "0")),
        "id <= %s": request.id_prefix and bytes.fromhex(request.id_prefix.ljust(64, "f")),
        "id = ANY(%s)": [run_key(run) for run in request.ids],
        "name = %s": request.name,
        "team = %s": request.team,
        "harness = %s": request.harness,
        "labels @> %s": request.labels and Jsonb(dict(request.labels)),
        "coalesce(filed ->> 'verdict', 'none') = %s": request.verdict,
        "filed -> 'findings' @> %s": request.finding_kind and Jsonb([{"kind": request.finding_kind}]),
        "id IN (SELECT run FROM firsthand.events WHERE kind = %s)": request.event_kind,
        f"{_IS_HELD} = %s": request.held,
        f"""CASE WHEN stage = 'finished' THEN false
            ELSE date_part('epoch', {_LAST_WRITTEN}) * 1e6 < %s END""": request.last_written_before_us,
        "number < %s": request.before_number,
    }
    conditions = {condition: value for condition, value in wanted.items() if value}
    if request.HasField("opened_from_us"):
        conditions["opened_us >= %s"] = request.opened_from_us
    if request.HasField("opened_until_us"):
        conditions["opened_us < %s"] = request.opened_until_us
    if request.HasField("closed"):
        conditions["(closing IS NOT NULL) = %s"] = request.closed
    return conditions


def _message(row: Any) -> messages.Run:
    run, name, manifest, closing, number, received_at, verdict, erasure, team, held = row
    return messages.Run(
        id=run.hex(),
        name=name,
        signed_manifest=manifest,
        signed_closing=closing,
        number=number,
        received_us=to_us(received_at),
        verdict=verdict,
        erased=erasure is not None,
        erasure_unfinished=erasure not in (None, "finished"),
        team=team,
        held=held,
    )
