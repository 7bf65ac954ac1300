"""The words that the terminal and the page share."""

from firsthand_reconciler.result import Check, Finding, Lie

RULES_ADVICE = (
    "If you know these to be harmless, save the lines below outside the workspace, and name that file in "
    "`firsthand audit --rules FILE`."
)

AUTHORS = {
    "command": "by a command",
    "edit": "by an edit",
    "housekeeping": "by the harness, for itself",
    "outside": "by no traced process",
    "unexplained": "for no known reason",
    "unaccounted": "by nothing that the record accounts for",
}

_SAID_BY_THE_MESSAGE = ("ended_otherwise", "never_ran", "ran_anyway")
# A second copy is the harness's word too, and must not be passed off as a witness's.
_OTHER_SIDES: dict[str, str] = {
    Lie.COPIES_DISAGREE: "Its other copy says",
    Lie.EDITED_AFTER_FILING: "It first said",
}


def heading(finding: Finding) -> str:
    """A finding's kind, and the check that made it."""
    return f"{str(finding.kind).replace('_', ' ')} ({finding.check} check)"


def side_names(finding: Finding) -> tuple[str, str]:
    """What to call a finding's two texts."""
    if finding.kind == Lie.HISTORY_ALTERED:
        return "Sent again as", "It first was"
    return "The record says", _OTHER_SIDES.get(finding.kind, "The witness saw")


def has_sides(finding: Finding) -> bool:
    """Whether its two texts add anything to its message."""
    has_text = finding.recorded is not None or finding.witnessed is not None
    return has_text and finding.kind not in _SAID_BY_THE_MESSAGE and finding.culprit is None


def is_of_a_file(finding: Finding) -> bool:
    """Whether what was witnessed is a file's diff, or only its path."""
    return finding.check is Check.ENVIRONMENT and finding.kind == "unaccounted_change"


def start_of(text: str, width: int) -> str:
    """On one line. Mask the text first, since a secret that is cut may not be recognised."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[:width]}…"
