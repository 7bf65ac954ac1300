"""The `origin.*` events: what agents, or the registry between them, tell the ledger."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_reconciler.origin import archives
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.history import Entry, Ref, Version, digest

VERSION, PUBLICATION, ADOPTION = "origin.version", "origin.publication", "origin.adoption"
FORMAT = 1


@dataclass(frozen=True)
class Commitment:
    """`version.code` is the ledger's copy, if it has one. `dated` says whether a date was stated."""

    version: Version
    sha256: str
    dated: bool


@dataclass(frozen=True)
class Adoption:
    version: Ref
    source: Ref
    function: str | None


@dataclass
class Testimony:
    commitments: list[Commitment] = field(default_factory=list)
    adoptions: list[Adoption] = field(default_factory=list)
    published: set[Ref] = field(default_factory=set)
    gaps: list[Remark] = field(default_factory=list)

    def read(self, events: Iterable[Event]) -> None:
        """Takes in events that have been verified."""
        for event in events:
            if event.kind in (VERSION, PUBLICATION, ADOPTION) and event.payload is not None:
                try:
                    self._add(event, json.loads(event.payload))
                except (FormatError, ValueError, RecursionError) as error:
                    where = f"Event {event.seq} of {event.writer} in run {event.run[:12]}"
                    self.gaps.append(Remark(None, "unreadable", f"{where} cannot be read: {error}"))

    def _add(self, event: Event, payload: Any) -> None:
        ref = archives.reference(payload, "payload")
        if payload.get("format") != FORMAT:
            raise FormatError(f'"format" is not {FORMAT}; a newer Firsthand may have written it')
        if event.kind == VERSION:
            self.commitments.append(_commitment(event, ref, payload))
        elif event.kind == PUBLICATION:
            self.published.add(ref)
        else:
            source = archives.reference(payload.get("source"), "source")
            self.adoptions.append(Adoption(ref, source, payload.get("function")))


def _commitment(event: Event, ref: Ref, payload: dict[str, Any]) -> Commitment:
    sha256, created, code, parent = (payload.get(key) for key in ("sha256", "created", "code", "parent"))
    if not isinstance(sha256, str) or not re.fullmatch("[0-9a-f]{64}", sha256):
        raise FormatError('"sha256" must be 64 lower-case hex digits')
    imported = payload.get("imported") is True
    entry = Entry(event.run, event.writer, event.seq, event.time_us / 1e6, event.received_us / 1e6, imported)
    version = Version(
        ref,
        entry.received if created is None else archives.seconds(created),
        None if code is None else archives.program(code),
        None if parent is None else archives.reference(parent, "parent"),
        "parent" in payload,
        entry,
    )
    return Commitment(version, sha256, created is not None)


def version_payload(version: Version, *, dated: bool, with_code: bool, imported: bool) -> dict[str, Any]:
    payload: dict[str, Any] = {**publication_payload(version.ref), "sha256": digest(version.code or "")}
    if version.parent or version.states_parent:
        payload["parent"] = version.parent.to_json() if version.parent else None
    if dated:
        payload["created"] = version.created
    if with_code:
        payload["code"] = version.code
    if imported:
        payload["imported"] = True
    return payload


def publication_payload(ref: Ref) -> dict[str, Any]:
    return {"format": FORMAT, **ref.to_json()}


def adoption_payload(adoption: Adoption) -> dict[str, Any]:
    source = adoption.source.to_json()
    return {**publication_payload(adoption.version), "source": source, "function": adoption.function}
