"""Reads the runs and bundles that a query names, and searches the ledger for others that hold versions."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from firsthand.auditing.evidence import Loaded, is_bundle, load
from firsthand.sdk.choosing import NoLedgerError
from firsthand.sdk.ledger import Ledger, connect
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError, VerificationError
from firsthand_proto.events import Standing
from firsthand_reconciler.origin.answer import Remark
from firsthand_reconciler.origin.commitments import ADOPTION, VERSION, Account, Testimony
from firsthand_reconciler.origin.inquiry import Evidence


def read_runs(runs: Sequence[str], trust: Path | None, *, search: bool) -> Evidence:
    """A run that was named must verify. A search that fails only leaves a doubt."""
    with ExitStack() as stack:
        ledger = None if all(map(is_bundle, runs)) else stack.enter_context(connect())
        loaded = {each.evidence.run: each for each in (load(run, trust, ledger) for run in runs)}
        named = [_account(each) for each in loaded.values()]
        for account in named:
            account.refuse_if_tampered()
        if not search:
            return Evidence(named=named, doubts=(_not_searched("--no-search was given"),))
        try:
            ledger = ledger or stack.enter_context(connect())
            ledgers = {each.evidence.manifest.ledger for each in loaded.values()}
            if ledgers and ledger.origin not in ledgers:
                return Evidence(named=named, unsearched=True)
            return replace(_search(ledger, trust, named), unsearched=len(ledgers) > 1)
        except NoLedgerError:
            return Evidence(named=named, unsearched=bool(named))
        except FirsthandError as error:
            return Evidence(named=named, doubts=(_not_searched(str(error)),))


def _search(ledger: Ledger, trust: Path | None, named: list[Account]) -> Evidence:
    """The server picks out the runs, so that those of `firsthand run` are never fetched."""
    ledger.credential(Standing.AUDITOR)  # Any other writer would be shown only its own runs.
    listed = {run.id for kind in (VERSION, ADOPTION) for run in ledger.runs(event_kind=kind)}
    found, doubts = [], []
    if team := ledger.scope.team:
        doubts.append(_not_searched(f"this auditor sees only the runs of team {team}"))
    for run in sorted(listed - {account.run for account in named}):
        try:
            account = _account(load(run, trust, ledger))
            account.refuse_if_malformed()
            found.append(account)
        except UnreachableError:
            raise
        except FirsthandError as error:
            doubts.append(
                Remark(None, "unreadable", f"Run {run[:12]} holds versions, but cannot be read: {error}")
            )
    return Evidence(named=named, found=found, doubts=tuple(doubts))


def _account(loaded: Loaded) -> Account:
    evidence, verification = loaded.evidence, loaded.verification
    name, testimony = "", Testimony()
    # A manifest that does not read is among the verification's problems.
    with suppress(FormatError, VerificationError):
        name = evidence.manifest.name
        testimony.read(evidence.events(Standing.HARNESS))
    return Account(
        evidence.run,
        name,
        testimony,
        verification.basis.sentences,
        tuple(
            Remark(None, gap.kind, f"Run {evidence.run[:12]}: {gap.message}")
            for gap in verification.audit_gaps
        ),
        erased=verification.erasure is not None,
        tampering=verification.problems[0].message if verification.problems else None,
    )


def _not_searched(why: str) -> Remark:
    return Remark(None, "unsearched", f"The ledger was not searched for other runs: {why.rstrip('.')}.")
