"""The one run that wrote a line, or a commit."""

from pathlib import Path

from firsthand.git.blaming import BlamedLine, Blamer
from firsthand.git.files import has_lines
from firsthand.git.places import Places
from firsthand.git.repository import Repository
from firsthand.git.runs import Runs, WitnessedRun
from firsthand_proto.errors import FirsthandError, VerificationError


def writer_of_line(runs: Runs, path: Path, number: int) -> tuple[WitnessedRun, BlamedLine]:
    """In the file as it is on the disk. Raises if no run wrote it."""
    repository = Repository.around(path)
    lines = Blamer(runs, repository).lines(Places(repository).name(path))
    if not 1 <= number <= len(lines):
        raise FirsthandError(f"{path} has no line {number}; it has {len(lines)}")
    line = lines[number - 1]
    if line.run is None:
        raise _nobody(runs, f"no witnessed run wrote line {number} of {path}.")
    return line.run, line


def writer_of_commit(runs: Runs, repository: Repository, commit: str) -> WitnessedRun:
    """The run that wrote its lines, or else that removed some. Raises unless there is exactly one."""
    blamer, parent = Blamer(runs, repository), repository.commit(f"{commit}^")
    options = ("-r", "-c", "--root", "--no-commit-id", "--name-only", "-z")
    paths = list(filter(None, repository.text("diff-tree", *options, commit).split("\0")))
    texts = (path for path in paths if has_lines(repository.blob(f"{commit}:{path}")))
    found = [
        line.run
        for path in texts
        for line in blamer.lines(path, commit)
        if line.run and line.commit == commit
    ]
    found = found or [run for path in paths for run in blamer.contributors(path, parent, commit)]
    if not found:
        raise _nobody(runs, f"no witnessed run wrote anything of commit {commit[:12]}.")
    if len(set(found)) > 1:
        listed = ", ".join(run.report.title for run in dict.fromkeys(found))
        raise FirsthandError(
            f"several runs wrote commit {commit[:12]}. Name one of them, or a line: {listed}"
        )
    return found[0]


def _nobody(runs: Runs, sentence: str) -> FirsthandError:
    error = VerificationError if runs.tampered else FirsthandError
    return error(" ".join([sentence, *runs.remarks]))
