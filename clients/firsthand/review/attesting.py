"""Signs what the ledger says about a range, and writes that to a git note."""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import msgspec

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.evidence.fetching import try_to_seal
from firsthand.review.notes import GitNotes
from firsthand.review.ranges import Range
from firsthand.review.witnessed import Witnessed
from firsthand.sdk.ledger import Ledger
from firsthand_ledger.credentials import saved_credentials
from firsthand_proto.environment import MASK
from firsthand_proto.errors import FirsthandError, FormatError, VerificationError
from firsthand_proto.events import Standing
from firsthand_proto.leaves import read_leaf
from firsthand_proto.statements import Closing, Enrolment, Revocation, Succession
from firsthand_proto.text import now_us
from firsthand_reconciler.review import dsse, statement
from firsthand_reconciler.review.believing import Claim
from firsthand_reconciler.review.review import Review
from firsthand_reconciler.review.statement import CommandResult, Leaf, Predicate, RunVerdict, Signer

_MOST_COMMANDS_OF_A_RUN = 1000


def attest(span: Range, auditor: Auditor, progress: Callable[[int, int], None]) -> tuple[Review, Predicate]:
    """Writes the note on the range's head, whatever the verdicts are."""
    ledger = auditor.ledger
    assert ledger is not None
    credential = ledger.credential(Standing.AUDITOR)
    if credential.key is None:
        raise FirsthandError(f"a statement is signed by an auditor, and {credential.name} has no key")
    witnessed, salt = Witnessed(span, auditor, progress), secrets.token_hex(16)
    commands = _commands(witnessed, salt)
    review = witnessed.review(None)
    if review.tampering:
        raise VerificationError(f"nothing was signed. {review.tampering[0]}")
    runs = {*(each.run for each in review.runs), *(each.run for each in commands)}
    checkpoint, leaves = _proof(ledger, credential.name, runs)
    predicate = Predicate(
        ledger=ledger.origin,
        signer=Signer(credential.name, credential.key.public.hex(), _is_author(span, ledger, witnessed)),
        time_us=now_us(),
        base=span.base,
        tree=span.tree,
        rules=auditor.rules.rules.sha256 if auditor.rules else None,
        files=tuple(
            msgspec.structs.replace(change, lines=tuple(file.witnessed), others=file.others)
            for change, file in zip(span.changes, review.files, strict=True)
        ),
        runs=tuple(RunVerdict(run.run, run.verdict, run.name, run.harness, run.model) for run in review.runs),
        salt=salt,
        commands=commands,
        checkpoint=checkpoint,
        leaves=leaves,
    )
    notes = GitNotes(span.repository)
    kept = [line for line in notes.lines_on(span.head) if not _is_replaced(line, predicate)]
    notes.write(span.head, [*kept, dsse.seal(statement.encode(predicate, span.sha256s), credential.key)])
    return review, predicate


def _commands(witnessed: Witnessed, salt: str) -> tuple[CommandResult, ...]:
    """Which of them are the tests is for the reviewer to say."""
    named = (each for run in witnessed.on_head for each in run.commands()[:_MOST_COMMANDS_OF_A_RUN])
    results = [
        CommandResult(command.digest(salt), last.run, last.exit_code, last.time_us)
        for command in dict.fromkeys(named)
        if MASK not in "".join([*command.words, command.text])
        for last in witnessed.endings(command)
    ]
    return tuple(sorted(results, key=lambda result: result.command))


def _proof(ledger: Ledger, signer: str, runs: Collection[str]) -> tuple[str, tuple[Leaf, ...]]:
    try_to_seal(ledger)
    log, newest = ledger.log, ledger.log.checkpoint()
    if newest is None:
        raise FirsthandError("the ledger has signed no checkpoint yet, so nothing can be proven; try again")
    needed = {index: data for index, data in _needed_leaves(ledger, signer, runs) if index < newest.size}
    leaves = (
        Leaf(index, needed[index], tuple(log.inclusion(index, newest.size))) for index in sorted(needed)
    )
    return newest.note.decode(), tuple(leaves)


def _needed_leaves(ledger: Ledger, signer: str, runs: Collection[str]) -> Iterator[tuple[int, bytes]]:
    for listing in (ledger.log.leaves(identities=True), *(ledger.log.leaves(run=run) for run in runs)):
        for leaf in listing:
            entry, _ = read_leaf(leaf.data)
            is_of_signer = isinstance(entry, Enrolment | Revocation) and entry.name == signer
            if is_of_signer or isinstance(entry, Closing | Succession):
                yield leaf.index, leaf.data


def _is_author(span: Range, ledger: Ledger, witnessed: Witnessed) -> bool:
    """Whether this host is the whole ledger, could have witnessed one of the runs, or made one of the commits."""
    if ledger.embedded or not ledger.home.credentials.exists():
        return True
    held = {each.key.public for each in saved_credentials(ledger.home.credentials).values() if each.key}
    email = span.repository.text("config", "--default=", "user.email")
    return not held.isdisjoint(witnessed.writers_keys()) or email.lower() in map(
        str.lower, span.logged("%ae")
    )


def _is_replaced(line: bytes, new: Predicate) -> bool:
    """Whether it is the same signer's earlier statement about the same range."""
    with suppress(FormatError):
        old = Claim.read(line).predicate
        return (old.signer.key, old.base) == (new.signer.key, new.base)
    return False
