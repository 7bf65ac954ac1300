"""One run, from a ledger or a bundle, with its verification."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from firsthand.auditing.evidence.fetching import (
    MOST_READINGS,
    check_listed_name,
    claims_of,
    fetch_run,
    try_to_seal,
)
from firsthand.auditing.evidence.kept import Keeper
from firsthand.auditing.evidence.outside import named_anchors, read_receipts, remembered_anchors
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.sdk.receipts import strays
from firsthand_proto.bundle import verify_bundle
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError, VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.verify import Verification
from firsthand_proto.verify.anchors import Anchored
from firsthand_proto.verify.logged import Logged
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import ProofCheck

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger
    from firsthand.sdk.reading import RunInfo

_ID_PREFIX = re.compile(r"[0-9a-f]{8,64}")
_MAY_BE_A_RACE = {"unsealed", "unstamped"}


@dataclass(frozen=True)
class Loaded:
    evidence: RunEvidence
    verification: Verification
    bundle: Path | None = None


def is_bundle(ref: str | Path) -> bool:
    """A path, a name that ends in .zip, or an existing zip. A stray file named `last` is none of these."""
    if isinstance(ref, Path) or ref.lower().endswith(".zip") or ref.startswith(("/", "./", "../")):
        return True
    if not os.path.isfile(ref):
        return False
    with open(ref, "rb") as file:
        return file.read(2) == b"PK"


def load(ref: str | Path, trust_path: Path | str | None = None, ledger: "Ledger | None" = None) -> Loaded:
    """The evidence is a private copy of what was verified, and outlives the ledger's connection."""
    store = TrustStore(trust_path, home=ledger.home if ledger else None)
    if is_bundle(ref):
        return check_bundle(Path(ref), store, keep=True)
    if ledger:
        return check_run(ledger, str(ref), store, keep=True)
    from firsthand.sdk.ledger import connect

    with connect() as connected:
        return check_run(connected, str(ref), store, keep=True)


def check_bundle(path: Path, store: TrustStore, *, keep: bool = False, anchors: Sequence[str] = ()) -> Loaded:
    """Without `keep`, the events cannot be read afterwards."""
    if path.exists() and not path.is_file():
        raise FormatError(f"{path} is not a file; give the bundle's zip itself")
    with path.open("rb") as file:
        try:
            evidence, verification = verify_bundle(
                file,
                store.find,
                Keeper().keep if keep else None,
                lambda origin: named_anchors(anchors, origin),
            )
        except FormatError as error:
            raise FormatError(f"{path}: {error}") from error
    if keep and not verification.problems:
        verification = _first_seen(verification, evidence, _first_event_received(evidence))
    return Loaded(evidence, verification, path)


def check_run(
    ledger: "Ledger", ref: str, store: TrustStore, *, keep: bool = False, anchors: Sequence[str] | None = None
) -> Loaded:
    """Reads again while the result changes, since the run may be closed or erased as it is read.

    With `anchors`, even none, the log is also held against them and against those that this host remembers.
    """
    info, loaded = resolve(ledger, ref), None
    for _ in range(MOST_READINGS):
        earlier, loaded = loaded, _read_run(ledger, info, store, keep, anchors)
        doubts = _doubts(loaded.verification)
        if not doubts or (earlier and doubts == _doubts(earlier.verification)):
            break
    assert loaded
    return loaded


def resolve(ledger: "Ledger", ref: str) -> "RunInfo":
    """As the ledger resolves it, but a missing run that this host has a receipt for is tampering."""
    try:
        return ledger.resolve(ref)
    except UnreachableError:
        raise
    except FirsthandError as error:
        receipts = read_receipts(ledger.home, ledger.origin, ref) if _ID_PREFIX.fullmatch(ref) else {}
        for run in receipts:
            if not any(ledger.runs(id_prefix=run)) and _is_in_scope(ledger, run):
                raise VerificationError(
                    f"run {run} was dropped: this host holds the ledger's receipt for it, and the ledger no "
                    "longer has it"
                ) from error
        for stray in strays(ledger.home, ledger.origin, ledger.server):
            if _ID_PREFIX.fullmatch(ref) and any(run.startswith(ref) for run in stray.runs):
                raise FirsthandError(f"run {ref} is not in this ledger. {stray.sentence}") from error
        raise


def _is_in_scope(ledger: "Ledger", run: str) -> bool:
    """The run may have been closed here with other credentials than those in use now."""
    logged = Logged(claims_of(ledger), Notes())
    for leaf in (*ledger.log.leaves(identities=True), *ledger.log.leaves(run=run)):
        logged.add(leaf.index, leaf.data)
    return ledger.scope.covers(logged.runs[run].openings.values(), logged.identities)


def _read_run(
    ledger: "Ledger", info: "RunInfo", store: TrustStore, keep: bool, targets: Sequence[str] | None
) -> Loaded:
    notes, claimed = Notes(info.id), claims_of(ledger)
    trust = store.find(claimed, ledger.embedded)
    origin = (trust or claimed).origin
    receipt = read_receipts(ledger.home, origin, info.id).get(info.id)
    anchors = []
    if targets is not None:
        anchors = _largest([*named_anchors(targets, origin), *remembered_anchors(ledger.home, origin, notes)])
    try_to_seal(ledger)
    fetched = fetch_run(ledger, info.id)
    evidence = fetched.evidence
    if keep:
        keeper = Keeper()
        evidence = replace(
            evidence, chains={name: keeper.keep(chain) for name, chain in evidence.chains.items()}
        )
    check_listed_name(info.name, evidence, notes)
    check = ProofCheck(fetched.proof, claimed, trust, notes)
    verification = check.verify(evidence, receipt, anchors, ledger.log.consistency)
    return Loaded(evidence, _first_seen(verification, evidence, info.received_us))


def _first_seen(verification: Verification, evidence: RunEvidence, received_us: int | None) -> Verification:
    """A run can open in the spool, and its host could have rewritten it until the ledger saw it."""
    if verification.problems or not received_us:
        return verification
    after_us = received_us - evidence.manifest.opened_us
    basis = replace(verification.basis, first_seen_us=received_us, first_seen_after_us=after_us)
    return replace(verification, basis=basis)


def _first_event_received(evidence: RunEvidence) -> int | None:
    """A bundle has the ledger's times for events only. A witnessed run has one from the moment that it opens."""
    if not evidence.manifest.witnesses:
        return None
    firsts = (event for chain in evidence.chains.values() for event in islice(chain, 1))
    return min((event.received_us for event in firsts), default=None)


def _largest(anchors: list[Anchored]) -> list[Anchored]:
    sizes = {
        anchored.anchor: anchored.size for anchored in sorted(anchors, key=lambda anchored: anchored.size)
    }
    return [anchored for anchored in anchors if anchored.size == sizes[anchored.anchor]]


def _doubts(verification: Verification) -> tuple[object, ...]:
    return (*verification.problems, *(gap for gap in verification.gaps if gap.kind in _MAY_BE_A_RACE))
