"""The `origin.*` events: what agents, or the registry between them, tell the ledger."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import Event
from firsthand_reconciler.origin import archives
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.history import Entry, History, Ref, Version, digest

VERSION, PUBLICATION, ADOPTION = "origin.version", "origin.publication", "origin.adoption"
FORMAT = 1


@dataclass(frozen=True)
class Commitment:
    """`version.code` is the ledger's copy, if it has one. `dated` says whether a date was stated."""

    version: Version
    sha256: str
    dated: bool

    @property
    def received(self) -> float:
        """When the ledger got it, in epoch seconds."""
        return self.version.entry.received if self.version.entry else 0.0


@dataclass(frozen=True)
class Adoption:
    version: Ref
    source: Ref
    function: str | None


@dataclass
class Testimony:
    """What the `origin.*` events of one or more runs say. `gaps` are the events that cannot be read."""

    commitments: list[Commitment] = field(default_factory=list)
    adoptions: list[Adoption] = field(default_factory=list)
    published: set[Ref] = field(default_factory=set)
    gaps: list[Remark] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Iterable["Testimony"]) -> "Testimony":
        """All that the parts say."""
        whole = cls()
        for part in parts:
            whole.commitments += part.commitments
            whole.adoptions += part.adoptions
            whole.published |= part.published
            whole.gaps += part.gaps
        return whole

    def read(self, events: Iterable[Event]) -> None:
        """Takes in a run's events, and passes over those of other kinds."""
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


@dataclass(frozen=True, eq=False)
class Account:
    """What one run says about versions, and how far that was verified."""

    run: str
    name: str
    testimony: Testimony
    basis: tuple[str, ...] = ()
    # Why it may not be the whole run, or not its writers' word.
    limits: tuple[Remark, ...] = ()
    erased: bool = False
    # The first sign of it. Such a run can cast doubt on an answer, but never support one.
    tampering: str | None = None

    def __str__(self) -> str:
        return f"{self.run[:12]} ({self.name})" if self.name else self.run[:12]

    @cached_property
    def held(self) -> frozenset[Ref]:
        """The versions that it commits to."""
        return frozenset(commitment.version.ref for commitment in self.testimony.commitments)

    @cached_property
    def agents(self) -> frozenset[str]:
        """The agents of those versions."""
        return frozenset(ref.agent for ref in self.held)

    @cached_property
    def mentioned(self) -> frozenset[Ref]:
        """The versions that it names as parents, in adoptions and in publications."""
        told = self.testimony
        parents = (commitment.version.parent for commitment in told.commitments)
        adopted = (ref for adoption in told.adoptions for ref in (adoption.version, adoption.source))
        return frozenset([*filter(None, parents), *adopted, *told.published])

    @cached_property
    def began(self) -> float:
        """When the ledger got its first version, in epoch seconds."""
        return min((commitment.received for commitment in self.testimony.commitments), default=0.0)

    def refuse_if_tampered(self) -> None:
        """Raises VerificationError unless the run can support an answer."""
        if self.tampering:
            raise VerificationError(f"Run {self} is tampered with, so it is not used: {self.tampering}")

    def refuse_if_malformed(self) -> None:
        """Raises FormatError if its versions make no history, as when parents form a ring."""
        History({made.version.ref: made.version for made in reversed(self.testimony.commitments)}.values())

    def versions_with(self, function: str) -> list[Version]:
        """Its versions whose code could define the function."""
        versions = (commitment.version for commitment in self.testimony.commitments)
        return [version for version in versions if function.partition(".")[0] in (version.code or "")]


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
