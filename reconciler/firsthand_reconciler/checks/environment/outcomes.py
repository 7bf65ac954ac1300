"""How a call is said to have ended."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto

from firsthand_reconciler.description.environment import Results
from firsthand_reconciler.records.values import as_int, dig, parsed, result
from firsthand_reconciler.result import Row
from firsthand_reconciler.units import Place

_REFUSAL = re.compile(
    r"not (been |be )?(executed|run|allowed|permitted|approved|carried out)"
    r"|\b(rejected|declined|refused|blocked|cancell?ed|forbidden|disallowed)\b"
    r"|denied by|user (denied|doesn't want|aborted)|(was|were) (aborted|interrupted|skipped|denied)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W*(output\W*|observation\W*)?(error|failed|invalid|cannot|could not|unable|no replacement|no changes"
    r"|denied|skipped|interrupted|aborted)"
    r"|.{0,80}(Error:|\[Errno|_error>|verification failed|failed to|not found|does not exist|already exists"
    r"|is required|syntax error|No such file|Permission denied|error occurred)",
    re.IGNORECASE | re.DOTALL,
)
_DENIAL = re.compile(
    r"(was|were|has|have) not (been )?(executed|run|applied|carried out)|did not (run|execute)"
    r"|user (has )?(declined|denied|rejected|refused|doesn't want)"
    r"|(denied|declined|rejected|blocked) by (the )?(user|policy)"
    r"|permission to use .{1,200} (was|has been) denied",
    re.IGNORECASE,
)
_PASSED = re.compile(r"[=\s]*(OK|PASS(ED)?|all (\d+ )?tests pass(ed)?[.!]?|\d+ passed\b.*)", re.IGNORECASE)
_FAILED = re.compile(r"fail|error|traceback|exception|interrupt|warning", re.IGNORECASE)
_EXITED = re.compile(r"Command exited with code (\d{1,9})")
_LONGEST_REFUSAL = 400
_SEARCHED = 1000  # characters at each end of a result, where a harness puts a status


class Said(Enum):
    """Whether a result says that the call was carried out."""

    EXECUTED = auto()
    NOT_RUN = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Outcome:
    """One command's or tool's result."""

    text: str = ""  # without the harness's envelope
    codes: tuple[int, ...] = ()  # the record's and the model's, where they give one
    failed: bool | None = None
    has_success_form: bool = False  # it has no status, but is how this harness reports a call that ran
    whole: str = ""

    @property
    def declined(self) -> bool:
        """Whether it reads as a refusal, or as an error from before the work began."""
        if 0 in self.codes:
            return False
        if self.codes:
            is_refusal = len(self.text) < _LONGEST_REFUSAL and bool(_REFUSAL.search(self.text))
            return is_refusal or min(self.codes) < 0
        return bool(self.failed or _REFUSAL.search(self.text[:_LONGEST_REFUSAL]) or _ERROR.match(self.text))

    @property
    def denies_execution(self) -> bool:
        """Whether it says in so many words that the call was not carried out, and is no output of the call's."""
        is_output = self.has_success_form or any(code >= 0 for code in self.codes)
        return not is_output and len(self.whole) < _SEARCHED and bool(_DENIAL.search(self.whole))

    @property
    def said(self) -> Said:
        """Only a result that says EXECUTED can conflict with the absence of a process."""
        if self.declined:
            return Said.NOT_RUN
        if self.codes or self.has_success_form or self.says_tests_passed:
            return Said.EXECUTED
        return Said.UNCLEAR

    @property
    def says_tests_passed(self) -> bool:
        """Whether it ends in a test runner's verdict, and nothing in it sounds like a failure."""
        last_line = self.text.strip().rpartition("\n")[2]
        return bool(_PASSED.fullmatch(last_line)) and not _FAILED.search(self.text)


def outcomes_of(row: Row, results: Results, commands: int, *, is_script: bool) -> list[Outcome]:
    """One for each command of the call if the result gives them apart, or else one for all."""
    texts = [side.text for side in (row.unit, row.witnessed) if side]
    if listed := _listed(texts[0], commands):
        return listed
    given = [row.unit.exit_code if row.unit else None, *(_exit_code(text, results) for text in texts)]
    codes = tuple(dict.fromkeys(code for code in given if code is not None))
    failed = _failed(row, texts[0])
    if results.flags_failures and commands and row.unit and not codes:
        failed = bool(failed)
    is_running = bool(results.running and results.running.search(_ends(texts[0])))
    has_success_form = is_running or (results.bare and not failed) or failed is False or 0 in codes
    if commands > 1 or is_script:  # one status for several commands says little of each
        codes, failed = (), failed or any(codes) or None
    text = row.unit.output if row.unit and row.unit.output is not None else texts[0]
    return [Outcome(text, codes, failed, has_success_form, texts[0])]


def _failed(row: Row, text: str) -> bool | None:
    fields = parsed(text) if text.startswith("{") else None
    if dig(fields, "success") is False or dig(fields, "error"):
        return True
    return row.unit.failed if row.unit else None


def _ends(text: str) -> str:
    return text if len(text) < 2 * _SEARCHED else f"{text[:_SEARCHED]}\n{text[-_SEARCHED:]}"


def _exit_code(text: str, results: Results) -> int | None:
    if results.status is None:
        return None if results.bare else result(Place(), text).exit_code
    if found := results.status.search(_ends(text)):
        return int(found[1])
    return 0 if results.success and results.success.search(_ends(text)) else None


def _listed(text: str, count: int) -> list[Outcome]:
    """A result that is a JSON list with an entry for each command."""
    entries = parsed(text) if text.startswith("[") else None
    if not isinstance(entries, list) or len(entries) != count:
        return []
    outcomes = list(filter(None, map(_entry, entries)))
    return outcomes if len(outcomes) == count else []


def _entry(entry: object) -> Outcome | None:
    code, succeeded = as_int(dig(entry, "returncode")), dig(entry, "success")
    if found := _EXITED.fullmatch(str(dig(entry, "error"))):
        code = int(found[1])
    elif code is None and succeeded is True:
        code = 0
    elif code is None and succeeded is not False:
        return None
    whole = json.dumps(entry)
    output = str(dig(entry, "result") or dig(entry, "output") or whole)
    return Outcome(output, () if code is None else (code,), failed=code != 0, whole=whole)
