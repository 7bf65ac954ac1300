"""`firsthand.audit` and `firsthand.verify`: the two commands, for programs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.auditing.results import AuditResult, VerifyResult, typed
from firsthand.auditing.rules import RulesFile
from firsthand.auditing.verifying import check
from firsthand.git.naming import named_run
from firsthand.sdk.run import AsyncRun, Run
from firsthand_proto.errors import FirsthandError, FormatError

File = str | os.PathLike[str]


def audit(
    run_or_bundle: File | Run | AsyncRun = "last",
    *,
    record: File | None = None,
    harness: str | None = None,
    strict: bool = False,
    rules: File | None = None,
    trust: File | None = None,
    mark_key: File | None = None,
    with_secrets: bool = False,
) -> AuditResult:
    """Verifies a run's evidence, and sets its record against what the witnesses saw.

    A run is named by its id, a prefix of that, its name, "last", FILE:LINE or a commit. The options are those
    of `firsthand audit`.
    A contradicted run is a result; `FirsthandError` means that it could not be checked.
    """
    with _one_kind_of_error():
        rules_file = RulesFile.read(Path(rules)) if rules else None
        auditor = Auditor(
            trust=_path(trust),
            strict=strict,
            mark_key=_path(mark_key),
            rules=rules_file,
            with_secrets=with_secrets,
        )
        report = auditor.audit(_reference(run_or_bundle, trust), _path(record), harness)
        return typed(report.to_json(), AuditResult)


def verify(
    run_or_bundle: File | Run | AsyncRun | None = None,
    *,
    trust: File | None = None,
    ca: File | Sequence[File] = (),
    anchors: File | Sequence[File] = (),
    strict: bool = False,
) -> VerifyResult:
    """Checks that a bundle, a run, or else the whole ledger is what its writers wrote.

    The options are those of `firsthand verify`. Tampering is a result; `FirsthandError` means that it could not
    be checked.
    """
    with _one_kind_of_error():
        reference = None if run_or_bundle is None else _reference(run_or_bundle, trust)
        store = TrustStore(_path(trust), list(map(Path, _each(ca))))
        return typed(check(reference, store, _each(anchors), strict).to_json(), VerifyResult)


def _reference(named: File | Run | AsyncRun, trust: File | None) -> str:
    """A path object is always a bundle, whatever its name."""
    if isinstance(named, Run | AsyncRun):
        return named.id
    if not named:
        raise FormatError("the name of the run is empty")
    if not isinstance(named, str):
        return os.path.abspath(named)
    written = named_run(named, _path(trust))
    return written.run.id if written else named


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _each(files: File | Sequence[File]) -> list[str]:
    return [os.fspath(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]


@contextmanager
def _one_kind_of_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FirsthandError(str(error)) from error
