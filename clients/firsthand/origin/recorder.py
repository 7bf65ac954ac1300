"""What agents, or the registry between them, call to put code changing hands on the ledger."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Protocol

from firsthand.sdk.run import open_run
from firsthand_reconciler.origin import archives, commitments
from firsthand_reconciler.origin.history import History, Name, Ref, Version


class _Run(Protocol):
    def emit(self, kind: str, payload: Any, /) -> object: ...

    def flush(self) -> object: ...


def _ref(agent: Name, version: Name) -> Ref:
    return Ref.of(archives.name(agent, "agent"), archives.name(version, "version"))


class Lineage:
    """Records into a run from `firsthand.open_run`, for `firsthand origin --ledger` to read.

    Each call waits for the ledger, so that what happens next is also recorded later. With
    `keep_code=False` the ledger gets only each version's SHA-256, and a query needs the archives.
    """

    def __init__(self, run: _Run, *, keep_code: bool = True) -> None:
        self._run = run
        self._keep_code = keep_code

    def version(
        self,
        agent: Name,
        version: Name,
        code: str,
        *,
        parent: Name | None = None,
        created: datetime | float | str | None = None,
    ) -> None:
        """Commits to a version. Call it when the version is made: its place in the ledger is its age."""
        stated = created.timestamp() if isinstance(created, datetime) else created
        date = 0.0 if stated is None else archives.seconds(stated)
        revised = None if parent is None else _ref(agent, parent)
        ref = _ref(agent, version)
        made = Version(ref, date, archives.program(code), None if revised == ref else revised)
        payload = commitments.version_payload(
            made, dated=created is not None, with_code=self._keep_code, imported=False
        )
        self._record(commitments.VERSION, payload)

    def publication(self, agent: Name, version: Name) -> None:
        """Says that other agents can now take this version's code."""
        self._record(commitments.PUBLICATION, commitments.publication_payload(_ref(agent, version)))

    def adoption(
        self, agent: Name, version: Name, *, source: tuple[Name, Name], function: str | None = None
    ) -> None:
        """Says that this version took `function`, or the whole program, from an (agent, version)."""
        if isinstance(source, str) or len(source) != 2:
            raise TypeError(f"source must be a pair (agent, version), not {source!r}")
        adoption = commitments.Adoption(_ref(agent, version), _ref(*source), function)
        self._record(commitments.ADOPTION, commitments.adoption_payload(adoption))

    def _record(self, kind: str, payload: dict[str, Any]) -> None:
        self._run.emit(kind, payload)
        self._run.flush()


def import_archives(paths: Iterable[str], name: str, *, keep_code: bool) -> tuple[str, History]:
    """Commits to archives in a new run, and returns its id. That fixes code and dates, but proves no order."""
    history = History(archives.read_archives(paths))
    with open_run(name) as run:
        for version in history.versions:
            payload = commitments.version_payload(version, dated=True, with_code=keep_code, imported=True)
            run.emit(commitments.VERSION, payload)
    return run.id, history
