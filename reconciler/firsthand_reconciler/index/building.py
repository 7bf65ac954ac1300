"""Makes a run's entry from its verified evidence and its audit.

Every text is masked before it is clipped, and before it gives tokens.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from urllib.parse import urlsplit

from firsthand_proto.envelope import Envelope
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import from_json
from firsthand_proto.text import format_time
from firsthand_reconciler.checks.environment import read_environment
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.harness import Described
from firsthand_reconciler.index.deeds import Deeds
from firsthand_reconciler.index.entry import DailyUse, Entry, ModelCall, Summary, storable
from firsthand_reconciler.index.line_tokens import line_tokens
from firsthand_reconciler.index.query import searchable
from firsthand_reconciler.index.tokens import text_tokens, token
from firsthand_reconciler.result import Audit
from firsthand_reconciler.review.tested import tree_keys
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.wire import Exchange, exchanges, service_calls, tunnels
from firsthand_reconciler.wire.headers import REQUEST
from firsthand_reconciler.wire.tokens import model_of, tokens_of
from firsthand_reconciler.wire.values import as_name, as_text

_LONGEST_PROMPT = 1000
_LARGEST_COUNT = 1 << 40  # a larger count of tokens is nonsense, and sums of it would overflow in SQL

_Mask = Callable[[str], str]


def entry_of(evidence: RunEvidence, audit: Audit, secrets: Secrets) -> Entry:
    """`audit` is not masked, and `secrets` has learned from the whole run."""

    @cache
    def mask(text: str) -> str:
        return storable(secrets.mask(text))

    trace = read_environment(evidence)
    if not evidence.writers(Standing.ENVIRONMENT) and (folder := _launched_in(evidence)):
        trace.start.workspace = folder
    knowledge = Described.of(evidence.manifest.harness, audit.harness or "", None, None).knowledge
    deeds = Deeds(trace, audit.timeline, knowledge)
    calls = tuple(_model_calls(exchanges(evidence.events(Standing.MODEL)), mask))
    names = (name for call in calls for name in (call.model, call.requested_model))
    summary = replace(
        _places(trace, mask),
        verdict=audit.verdict.value,
        prompt=mask(audit.happened.task or "").strip()[:_LONGEST_PROMPT] or None,
        hosts=tuple(sorted(set(map(mask, _hosts(evidence, trace))))),
        models=tuple(dict.fromkeys(filter(None, names))),
        usage=tuple(_daily(calls)),
    )
    entry = Entry(summary, tuple(deeds.commands(mask)), tuple(deeds.files(mask)), calls)
    return replace(entry, tokens=frozenset(_tokens(entry, trace)))


def _tokens(entry: Entry, trace: Trace) -> Iterator[int]:
    for kind, texts in searchable(entry).items():
        yield from text_tokens(kind, texts)
    yield from (token("content", digest) for digest in _contents(trace) if digest)
    yield from (token("tree", key) for key in tree_keys(trace.tree))
    yield from line_tokens(trace)


def _contents(trace: Trace) -> Iterator[str | None]:
    """The digest of each content that the run wrote to a file in the workspace, or left there."""
    yield from (effect.sha256 for effect in trace.effects)
    yield from (change.of.after for change in trace.changes.values())
    for versions in trace.versions.values():
        yield from (version.of.sha256 for version in versions if version.of.diff)


def _launched_in(evidence: RunEvidence) -> str | None:
    for event in evidence.events(Standing.HARNESS):
        if event.kind == "launch":
            with suppress(FormatError):
                return as_name(from_json(event.payload or b"").get("cwd"))
    return None


def _places(trace: Trace, mask: _Mask) -> Summary:
    start, unknown = trace.start, Trace().start
    store = start.repository.stores[-1] if start.repository and len(start.repository.stores) > 1 else None
    return Summary(
        workspace=mask(start.workspace) if start.workspace != unknown.workspace else None,
        home=mask(start.home) if start.home != unknown.home else None,
        repository=mask(start.repository.top) if start.repository else None,
        main_repository=store and mask(posixpath.dirname(store) if store.endswith("/.git") else store),
    )


def _hosts(evidence: RunEvidence, trace: Trace) -> Iterator[str]:
    """Those that the run tried to reach, whether or not it was let through."""
    chain = list(evidence.events(Standing.MODEL))
    yield from (_address(tunnel.host, tunnel.port) for tunnel in tunnels(chain))
    yield from (_address(call.host, 443) for call in service_calls(chain))
    yield from (connection.address for connection in trace.connections if not connection.is_unix)
    for event in chain:
        if event.kind == REQUEST and event.payload:
            with suppress(FormatError, ValueError):
                url = urlsplit(as_text(from_json(Envelope.decode(event.payload).header).get("upstream")))
                if url.hostname:
                    yield _address(url.hostname, url.port or (80 if url.scheme in ("http", "ws") else 443))


def _address(host: str, port: int) -> str:
    host = host.lower().strip("[]").rstrip(".")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _model_calls(witnessed: Iterable[Exchange], mask: _Mask) -> Iterator[ModelCall]:
    for exchange in witnessed:
        if exchange.api in ("utility", "unknown"):
            continue
        counts: list[int | None] = [None, None, None]
        if exchange.accounting.usage:
            stated = [*tokens_of(exchange), exchange.accounting.usage[-1].cached]
            counts = [count if 0 <= count < _LARGEST_COUNT else None for count in stated]
        asked_for = mask(exchange.model) if exchange.model else None
        model = mask(model_of(exchange))
        yield ModelCall(exchange.request_time_us, exchange.api, model, asked_for, exchange.outcome, *counts)


def _daily(calls: Sequence[ModelCall]) -> Iterator[DailyUse]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.model, format_time(call.time_us)[:10]].append(call)
    for (model, day), group in groups.items():
        yield DailyUse(
            model,
            day,
            calls=len(group),
            uncounted_calls=sum(call.input_tokens is None and call.outcome != "error" for call in group),
            input_tokens=sum(call.input_tokens or 0 for call in group),
            output_tokens=sum(call.output_tokens or 0 for call in group),
            cached_tokens=sum(call.cached_tokens or 0 for call in group),
        )
