"""What one of Codex's sessions repeats of another: a fork of its parent, and a parent of its review."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, takewhile

from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import (
    canonical,
    dig,
)
from firsthand_reconciler.sequences import common, holes
from firsthand_reconciler.units import Kind, Place, Rule, Unit
from firsthand_reconciler.wire.values import Object, as_name, as_object, without

REVIEW = Rule(
    "review-presented", "Codex presents the outcome of a review session as a turn.", unwitnessed=True
)

_REVIEW = re.compile(r"<user_action>.{0,400}<action>review</action>", re.DOTALL)
_PASSTHROUGH = "internal_chat_message_metadata_passthrough"
_EXECUTIONS = ("exec_command_end", "item_completed")


def meta_of(source: Source) -> Object:
    """What a rollout's first line says of its session."""
    lines = (line for _, line in source.objects if line.get("type") == "session_meta")
    return as_object(next(lines, {}).get("payload"))


def _history(source: Source) -> list[tuple[Place, str]]:
    """The lines that a fork copies, each with what stays the same in the copy."""
    return [
        (place, canonical(without(as_object(line.get("payload")), _PASSTHROUGH)))
        for place, line in source.objects
        if line.get("type") == "response_item" or dig(line, "payload", "type") in _EXECUTIONS
    ]


def holes_in_parent(child: Source, parent: Source) -> dict[Place, Place]:
    """For each line that only the fork has amid the copied ones, the parent's line that would follow it."""
    ours, theirs = _history(child), _history(parent)
    pairs = common([key for _, key in ours], [key for _, key in theirs])
    return {
        ours[index][0]: theirs[missing.stop][0]
        for extra, missing in holes(pairs, len(ours), len(theirs))
        if not missing and missing.stop < len(theirs)
        for index in extra
    }


def forked_lines(child: Source, parent: Source) -> set[str]:
    """A fork starts with a copy of its parent's lines. Any that differ are left to be checked as its own."""
    ours, theirs = (
        [(place.entry, key) for place, key in _history(child)],
        {key for _, key in _history(parent)},
    )
    lines = {entry for entry, _ in takewhile(lambda pair: pair[1] in theirs, ours)}
    lines |= {entry for entry, key in ours if key in theirs and '"id": "' in key}
    if meta_of(child).get("base_instructions") == meta_of(parent).get("base_instructions"):
        lines |= {place.entry for place, line in child.objects if line.get("type") == "session_meta"}
    return lines


def thread_of(event: Object, source: Source, threads: Mapping[str | None, Source]) -> Source:
    """While a review runs, its parent's file repeats the review's events."""
    thread = threads.get(as_name(event.get("thread_id")) or "")
    return thread if thread and is_review_of(source, thread) else source


def is_review_of(parent: Source, other: Source) -> bool:
    meta = meta_of(other)
    is_review = dig(meta, "source", "subagent") == "review"
    return is_review and meta.get("parent_thread_id") == meta_of(parent).get("id")


def passed_on(source: Source, threads: Mapping[str | None, Source]) -> Iterator[tuple[Place, Object]]:
    for parent in (parent for parent in threads.values() if is_review_of(parent, source)):
        for place, line in parent.objects:
            payload = as_object(line.get("payload"))
            if line.get("type") == "event_msg" and thread_of(payload, parent, threads) is source:
                yield place, payload


def with_reviews_presented(units: list[Unit]) -> list[Unit]:
    """A review's outcome is filed as a turn of its parent: the user's action, and a reply."""
    presented = list(units)
    for index, (action, reply) in enumerate(pairwise(units)):
        if action.kind is Kind.USER_TEXT and _REVIEW.match(action.text) and reply.kind is Kind.MODEL_TEXT:
            presented[index : index + 2] = [replace(unit, unsent=REVIEW) for unit in (action, reply)]
    return presented
