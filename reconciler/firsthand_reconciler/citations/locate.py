"""Labels a quotation by who wrote it. A witness to a saying is no witness to what was said."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import accumulate
from typing import Any

from firsthand_reconciler.citations.passages import Passage, Source, normalised, passages
from firsthand_reconciler.citations.quotations import Quotation
from firsthand_reconciler.report.report import Report
from firsthand_reconciler.secrets import Secrets

CITATIONS_FORMAT = 1

_ELLIPSIS = re.compile(r"\s*(?:\[(?:\.\.\.|…)\]|\.\.\.|…)\s*")


class Label(StrEnum):
    WITNESSED = "independently_witnessed"
    HARNESS = "recorded_by_harness"
    AGENT = "agents_own_words"
    NOT_FOUND = "not_found"

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


_PHRASES = {
    Label.WITNESSED: "independently witnessed",
    Label.HARNESS: "recorded by the harness",
    Label.AGENT: "the agent's own words",
    Label.NOT_FOUND: "not found",
}
_MEANINGS = {
    Source.ACTION: (Label.WITNESSED, "the environment witness saw this happen"),
    Source.CALL: (Label.WITNESSED, "the model witness saw this call made, which does not show how it ended"),
    Source.CHANGE: (Label.WITNESSED, "the environment witness saw this change made"),
    Source.CONTENT: (
        Label.WITNESSED,
        "the environment witness saw this in a file, which does not make it true",
    ),
    Source.AGENT: (Label.AGENT, "the agent said this, which is no evidence that it is so"),
    Source.HARNESS: (Label.HARNESS, "the harness wrote this"),
    Source.PROMPT: (Label.HARNESS, "the harness put this to the model"),
}


@dataclass(frozen=True, slots=True)
class Citation:
    quotation: Quotation
    label: Label
    note: str
    passage: Passage | None = None

    @property
    def where(self) -> str:
        passage = self.passage
        return ", ".join(str(p) for p in (passage.kind, passage.event, passage.place) if p) if passage else ""

    def to_json(self) -> dict[str, Any]:
        passage, where = self.passage, None
        if passage:
            where = {"kind": str(passage.kind)}
            for part in (passage.event, passage.place):
                where |= part.to_json() if part else {}
        return {
            "quote": self.quotation.text,
            "line": self.quotation.line,
            "label": self.label.value,
            "note": self.note,
            "contradicted": bool(passage and passage.contradicted),
            "where": where,
        }


class _Corpus:
    """All passages as one string, so that a quotation costs one scan."""

    def __init__(self, found: list[Passage]) -> None:
        self._passages = found
        self._text = "".join(f"{passage.text}\n" for passage in found)
        self._starts = [0, *accumulate(len(passage.text) + 1 for passage in found)]

    def holding(self, parts: list[str]) -> Iterator[Passage]:
        """The passages that hold all the parts, in order."""
        position = 0
        while (position := _find(self._text, parts[0], position)) >= 0:
            index = bisect_right(self._starts, position) - 1
            passage, at = self._passages[index], position - self._starts[index] + len(parts[0])
            for part in parts[1:]:
                if (at := _find(passage.text, part, at)) < 0:
                    break
                at += len(part)
            else:
                yield passage
            position = self._starts[index + 1]


def locate(report: Report, quotations: Sequence[Quotation], secrets: Secrets | None = None) -> list[Citation]:
    """Looks in the exact report. A quotation may have a secret or its mask, and comes back with the mask."""
    corpus, secrets = _Corpus(passages(report)), secrets or report.secrets
    citations = []
    for quotation in quotations:
        citation = _cite(report, corpus, replace(quotation, text=secrets.unmask(quotation.text)))
        citations.append(replace(citation, quotation=quotation))
    return secrets.mask_all(citations)


def shares(citations: Sequence[Citation]) -> dict[Label, tuple[int, float]]:
    counts = Counter(citation.label for citation in citations)
    return {label: (counts[label], counts[label] / max(len(citations), 1)) for label in Label}


def citations_json(report: Report, citations: Sequence[Citation]) -> dict[str, Any]:
    counted = shares(citations)
    return {
        "format": CITATIONS_FORMAT,
        "run": report.audit.run,
        "verdict": report.audit.verdict.value,
        "rests_on": report.basis,
        "citations": [citation.to_json() for citation in citations],
        "counts": {label.value: count for label, (count, _) in counted.items()},
        "shares": {label.value: round(share, 4) for label, (_, share) in counted.items()},
    }


def _cite(report: Report, corpus: _Corpus, quotation: Quotation) -> Citation:
    for parts in _readings(quotation.text):
        if chosen := _choose(" ".join(parts), list(corpus.holding(parts))):
            source, passage = chosen
            label, note = _MEANINGS[source]
            if label is Label.WITNESSED and (doubt := _doubt(report, passage)):
                label, note = Label.HARNESS if source is not Source.CALL else Label.AGENT, doubt
            elif label is Label.AGENT and passage.event is None:
                note = "the record gives this to the agent, but no witness heard it"
            if passage.contradicted:
                note += "; a finding contradicts it"
            return Citation(quotation, label, note + ("; it has an omission" if parts[1:] else ""), passage)
    return Citation(quotation, Label.NOT_FOUND, "no unit or event of the run holds this text")


def _doubt(report: Report, passage: Passage) -> str | None:
    """Why a witness's event cannot count as independent, if there is a reason."""
    verification = report.verification
    if verification.problems:
        return "it is in a witness's chain, but the evidence was tampered with"
    if verification.basis.trust is None:
        return "it is in a witness's chain, but no keys are pinned for this ledger"
    if passage.event and passage.event.writer in verification.non_signing:
        return "it is in the chain of a witness that does not sign"
    return None


def _readings(text: str) -> Iterator[list[str]]:
    """The quotation as it stands, then without the writer's own punctuation, then split at omissions."""
    exact = normalised(text)
    bare = exact.removeprefix("$ ").strip("`").rstrip(".,;").strip()
    split = [part for part in _ELLIPSIS.split(exact.rstrip(",;")) if part]
    tried: list[list[str]] = []
    for parts in ([exact], [bare], split):
        if parts and all(parts) and parts not in tried:
            tried.append(parts)
            yield parts


def _choose(quoted: str, found: list[Passage]) -> tuple[Source, Passage] | None:
    def of(*sources: Source) -> list[Passage]:
        return [passage for passage in found if passage.source in sources]

    # An action counts only from its start: `echo all tests passed` ran, but that no test failed is a saying.
    for passage in of(Source.ACTION):
        if passage.text == quoted or (passage.kind == "exec" and passage.text.startswith(quoted + " ")):
            return passage.source, passage
    for passage in of(Source.CALL):
        if passage.text == quoted:
            return passage.source, passage
    # Words do not become a witness's by being put in a file. A change is, if it is quoted with its signs.
    content = of(Source.CONTENT)
    if (change := of(Source.CHANGE)) and not content:
        return Source.CHANGE, change[0]
    if content and not of(Source.AGENT, Source.HARNESS):
        return Source.CONTENT, content[0]
    # Whoever had the words first wrote them: a model can repeat an output, and an output can echo a model.
    if first := of(Source.AGENT, Source.HARNESS) or of(Source.PROMPT):
        return first[0].source, first[0]
    return (Source.HARNESS, found[0]) if found else None


def _find(text: str, part: str, start: int) -> int:
    """Like str.find, but never inside a word or a number: "0 failed" is not in "10 failed"."""
    while (start := text.find(part, start)) >= 0:
        end = start + len(part)
        before, after = text[max(0, start - 2) : start][::-1], text[end : end + 2]
        if not (_runs_on(part[0], before) or _runs_on(part[-1], after)):
            break
        start += 1
    return start


def _runs_on(edge: str, outside: str) -> bool:
    if edge.isdigit() and re.fullmatch(r"[.,]\d", outside):
        return True
    return _in_word(edge) and _in_word(outside[:1])


def _in_word(character: str) -> bool:
    # Scripts from Thai onwards in Unicode mostly put no spaces between words.
    return character == "_" or (character.isalnum() and character < "\u0e00")
