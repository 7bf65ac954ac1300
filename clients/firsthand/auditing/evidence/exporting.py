"""What a ledger hands to strangers: bundles, and its trust file."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from firsthand.auditing.evidence.fetching import MOST_READINGS, claims_of, fetch_run, try_to_seal
from firsthand.auditing.evidence.trust import TrustStore
from firsthand_proto.bundle import verify_bundle, write_bundle
from firsthand_proto.errors import FirsthandError, VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.trust import Trust
from firsthand_proto.verify import Verification
from firsthand_reconciler.secrets.runs import leaks_of

if TYPE_CHECKING:
    from firsthand.sdk.ledger import Ledger

_MOST_LEAKS_NAMED = 20


def export(ledger: "Ledger", run: str, path: Path, *, with_secrets: bool = False) -> Verification:
    """Returns what the bundle verifies as on this host. A tampered run is exported too: it is evidence.

    The file appears whole or not at all, and only its owner can read it, since it holds the prompts.
    A bundle cannot be masked and still verify, so a run that holds secrets needs `with_secrets`.
    """
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise FirsthandError(f"{path} is not a file; name the bundle, as in -o run.zip")
    if not path.parent.is_dir():
        raise FirsthandError(f"there is no folder {path.parent}")
    store = TrustStore(home=ledger.home)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "w+b") as file:
            verification = _write_until_steady(ledger, run, file, path.parent, store, with_secrets)
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    return verification


def exportable_trust(ledger: "Ledger", store: TrustStore, from_ledger: bool) -> Trust:
    claimed = claims_of(ledger)
    trust = store.find(claimed, ledger.embedded)
    if not claimed.enrolment_key:
        raise FirsthandError(
            "the ledger has no enrolment key yet; enrol a writer with `firsthand writers add`"
        )
    if trust is None and not from_ledger:
        raise FirsthandError(
            f"this host does not hold both keys of {claimed.origin}, and has imported no trust file for it. "
            "--from-ledger takes the ledger's word for them"
        )
    if trust is None:
        return store.with_roots(claimed)
    if trust.pins != claimed.pins:
        raise VerificationError(f"the ledger's name or keys are not those in {trust.source}")
    more = claimed.authority_roots if from_ledger else ()
    return store.with_roots(replace(trust, authority_roots=(*trust.authority_roots, *more)))


def _write_until_steady(
    ledger: "Ledger", run: str, file: BinaryIO, folder: Path, store: TrustStore, with_secrets: bool
) -> Verification:
    """A run that is closed or erased as it is read would make a bundle that looks tampered with."""
    exporter, earlier = ledger.reader, None
    if exporter.key is None:
        raise FirsthandError(f"a bundle is signed by its exporter, and {exporter.name} has no key")
    for _ in range(MOST_READINGS):
        try_to_seal(ledger)
        fetched = fetch_run(ledger, run, [exporter.name])
        if not with_secrets:
            _refuse_secrets(fetched.evidence)
        file.truncate(file.seek(0))
        with tempfile.TemporaryFile(dir=folder) as scratch:
            write_bundle(
                file, scratch, fetched.evidence, fetched.proof, claims_of(ledger), exporter.name, exporter.key
            )
        file.flush()
        _, verification = verify_bundle(file, lambda claimed: store.find(claimed, ledger.embedded))
        doubts = (*verification.problems, *(gap for gap in verification.gaps if gap.kind == "unsealed"))
        if not doubts or doubts == earlier:
            break
        earlier = doubts
    return verification


def _refuse_secrets(evidence: RunEvidence) -> None:
    if not (leaks := leaks_of(evidence, os.environ)):
        return
    lines = [f"  {leak.what}: first in {', '.join(leak.places)}" for leak in leaks[:_MOST_LEAKS_NAMED]]
    if len(leaks) > len(lines):
        lines.append(f"  and {len(leaks) - len(lines)} more")
    opening = "nothing was exported. A bundle keeps exact bytes, and this run holds secrets:"
    advice = (
        f"`firsthand show {evidence.run[:12]} --event WRITER:SEQ` shows each place, and `firsthand audit --html` "
        "writes a masked page. To export the run as it is, add --with-secrets."
    )
    raise FirsthandError("\n".join([opening, *lines, advice]))
