"""Compares one text of a result with what its command printed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firsthand_reconciler.checks.outputs.cleaning import plain, renderings
from firsthand_reconciler.checks.outputs.explaining import Form, explanation, without_outer_remarks
from firsthand_reconciler.checks.outputs.fitting import Fit, fit
from firsthand_reconciler.checks.outputs.printed import Printed, Stream
from firsthand_reconciler.checks.outputs.told import Reading, readings
from firsthand_reconciler.description.outputs import Output, Unsent
from firsthand_reconciler.description.table import toml_lines

_DESCRIPTORS = {"stdout": 1, "stderr": 2}

_Part = tuple[Sequence[Stream], tuple[str, ...]]  # some streams, and the pieces that are said to be them


@dataclass(frozen=True)
class Comparison:
    """One output, and the way in which its harness passes outputs on."""

    printed: Printed
    way: Output
    may_lack_end: bool = False

    def fit(self, text: str) -> Fit:
        """Of the best way to read the text."""
        best = Fit.NO
        for reading in readings(text, self.way.note):
            for parts in self._pairings(reading):
                best = max(best, min(self._fit_part(*part) for part in parts))
                if best is Fit.YES:
                    return best
        return best

    def begins(self, text: str) -> bool:
        """Whether the text starts with all of the output."""
        texts = next(renderings(self.printed.streams))
        whole = "".join(each.head for each in texts).strip()
        return any(plain(each.pieces[0]).strip().startswith(whole) for each in readings(text, self.way.note))

    def explanation(self, text: str, *, is_described: bool) -> str | None:
        """For a text that does not fit: the lines that would describe the difference, unless it is a conflict."""
        likeliest, *others = readings(text, self.way.note)
        for reading in (likeliest, *(each for each in others if each.errors is not None)):
            form = Form.DESCRIBED if is_described else Form.FIELD if reading.is_field else Form.UNKNOWN
            unfit = (part for part in next(self._pairings(reading)) if not self._fit_part(*part))
            found = [_explained(*part, form) for part in unfit]
            if None not in found:
                return "\n".join(filter(None, found))
        # A new remark may stand outside the harness's usual words, and so keep those from being known.
        for rest, lines in without_outer_remarks(text):
            if self.fit(rest):
                return lines
        return None if is_described else self._unsent_stream(text)

    def _unsent_stream(self, text: str) -> str | None:
        for unsent in (Unsent("stderr"), Unsent("stdout")):
            if replace(self, way=Output(note=self.way.note, unsent=(unsent,))).fit(text):
                return toml_lines("output.unsent", stream=unsent.stream)
        return None

    def _pairings(self, reading: Reading) -> Iterator[list[_Part]]:
        printed = self.printed
        are_apart = all(len(stream.of.descriptors) == 1 for stream in printed.streams)
        if reading.errors is None:
            yield [(printed.streams, reading.pieces)]
            for unsent in self.way.unsent if are_apart else ():
                left_out = printed.sent_to(_DESCRIPTORS[unsent.stream])
                yield [([stream for stream in printed.streams if stream not in left_out], reading.pieces)]
        elif are_apart:
            yield [(printed.sent_to(1), reading.pieces), (printed.sent_to(2), (reading.errors,))]
        else:
            yield [(printed.streams, (reading.pieces[0] + reading.errors,))]

    def _fit_part(self, streams: Sequence[Stream], pieces: tuple[str, ...]) -> Fit:
        if _has_digest_of(streams, pieces):
            return Fit.YES
        best = Fit.NO
        candidates = [[plain(piece) for piece in each] for each in self._cuts_of(streams, pieces)]
        for texts in renderings(streams):
            best = max(best, *(fit(texts, candidate) for candidate in candidates))
            if best is Fit.YES:
                break
        return best

    def _cuts_of(self, streams: Sequence[Stream], pieces: tuple[str, ...]) -> Iterator[Sequence[str]]:
        """The pieces as they stand, and parted wherever something may have been left out."""
        size = sum(stream.of.size for stream in streams)
        found: list[Sequence[str]] = [pieces]
        if size > self.way.cuts_above:
            found += self._described_cuts(pieces)
        yield from found
        was_not_all_read = self.way.reads_only is not None and size > self.way.reads_only
        for each in found:
            if self.may_lack_end or (was_not_all_read and len(each) > 1) or self._has_all_due(streams, each):
                yield [*each, ""]

    def _described_cuts(self, pieces: Sequence[str]) -> Iterator[Sequence[str]]:
        parted = pieces
        for cut in self.way.cut:
            if cut.marker:
                parted = [
                    part or ""
                    for piece in parted
                    for part in cut.marker.split(piece)[:: cut.marker.groups + 1]
                ]
            if len(pieces) == 1 and len(pieces[0]) == cut.length:
                yield from ([pieces[0], ""], ["", pieces[0]])
        if len(parted) > len(pieces):
            yield parted

    def _has_all_due(self, streams: Sequence[Stream], pieces: Sequence[str]) -> bool:
        """A harness need not wait for what jobs in the background print after the command has ended."""
        due = [_due(stream, self.way.reads_only) for stream in streams]
        if due == [stream.of.size for stream in streams]:
            return False
        in_time = [Stream(stream.of, stream.head[:size]) for stream, size in zip(streams, due, strict=True)]
        least = min(sum(_visible(text.head) for text in texts) for texts in renderings(in_time))
        return len(pieces) > 1 or _visible(pieces[0]) >= least


def _due(stream: Stream, reads_only: int | None) -> int:
    limits = (stream.of.size, stream.of.at_exit, reads_only)
    return min(limit for limit in limits if limit is not None)


def _visible(text: str) -> int:
    return sum(map(len, text.split()))


def _has_digest_of(streams: Sequence[Stream], pieces: Sequence[str]) -> bool:
    """Decides for a whole copy of an output of which only the ends were kept."""
    filled = [stream for stream in streams if stream.of.size]
    if len(filled) != 1 or len(pieces) != 1 or not filled[0].tail:
        return False
    digest = hashlib.sha256(told := pieces[0].encode(errors="replace"))
    if len(told) < filled[0].of.size:
        digest.update(b"\n")  # the copy may be trimmed
    return digest.hexdigest() == filled[0].of.sha256


def _explained(streams: Sequence[Stream], pieces: Sequence[str], form: Form) -> str | None:
    if len(pieces) > 1:
        return None
    found = (explanation(texts, plain(pieces[0]), form) for texts in renderings(streams))
    return next((lines for lines in found if lines is not None), None)
