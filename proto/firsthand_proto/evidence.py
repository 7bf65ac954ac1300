"""A run as values, from a ledger or a bundle. Nothing here has been checked: that is `verify`'s job."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from firsthand_proto.events import Event, Standing
from firsthand_proto.statements import Closing, Manifest, Signed


@dataclass(frozen=True)
class RunEvidence:
    run: str
    signed_manifest: bytes  # encoded `Signed`, as stored, so that a damaged one can still be reported
    signed_closing: bytes | None
    chains: Mapping[str, Iterable[Event]]  # by writer, annexes included; each can be iterated again
    erasure_unfinished: bool = False  # erased text may still be on the ledger's disk or in this host's spool

    @cached_property
    def manifest(self) -> Manifest:
        return Signed.decode(self.signed_manifest).read(Manifest)

    @cached_property
    def closing(self) -> Closing | None:
        return Signed.decode(self.signed_closing).read(Closing) if self.signed_closing else None

    def writers(self, standing: Standing) -> list[str]:
        """By the manifest. Any other chain can only be an auditor's annex."""
        if standing is Standing.AUDITOR:
            return [name for name in self.chains if not self.manifest.member(name)]
        return [member.name for member in self.manifest.writers if member.standing is standing]

    def events(self, standing: Standing) -> Iterator[Event]:
        for writer in self.writers(standing):
            yield from self.chains.get(writer, ())
