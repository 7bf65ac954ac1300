from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetWriterRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Writer(_message.Message):
    __slots__ = ("ledger", "name", "standing", "key", "max_event_bytes", "team", "may_erase")
    LEDGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    MAX_EVENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MAY_ERASE_FIELD_NUMBER: _ClassVar[int]
    ledger: str
    name: str
    standing: str
    key: bytes
    max_event_bytes: int
    team: str
    may_erase: bool
    def __init__(self, ledger: _Optional[str] = ..., name: _Optional[str] = ..., standing: _Optional[str] = ..., key: _Optional[bytes] = ..., max_event_bytes: _Optional[int] = ..., team: _Optional[str] = ..., may_erase: _Optional[bool] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("seq", "kind", "payload", "time_us", "salt", "prev", "commitment", "hash", "signature", "received_us")
    SEQ_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    TIME_US_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    PREV_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_US_FIELD_NUMBER: _ClassVar[int]
    seq: int
    kind: str
    payload: bytes
    time_us: int
    salt: bytes
    prev: bytes
    commitment: bytes
    hash: bytes
    signature: bytes
    received_us: int
    def __init__(self, seq: _Optional[int] = ..., kind: _Optional[str] = ..., payload: _Optional[bytes] = ..., time_us: _Optional[int] = ..., salt: _Optional[bytes] = ..., prev: _Optional[bytes] = ..., commitment: _Optional[bytes] = ..., hash: _Optional[bytes] = ..., signature: _Optional[bytes] = ..., received_us: _Optional[int] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("run", "events")
    RUN_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    run: str
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, run: _Optional[str] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("run", "writer", "seq", "hash")
    RUN_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    run: str
    writer: str
    seq: int
    hash: bytes
    def __init__(self, run: _Optional[str] = ..., writer: _Optional[str] = ..., seq: _Optional[int] = ..., hash: _Optional[bytes] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ("id", "name", "signed_manifest", "signed_closing", "number", "received_us", "verdict", "erased", "erasure_unfinished", "team", "held", "chains")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIGNED_MANIFEST_FIELD_NUMBER: _ClassVar[int]
    SIGNED_CLOSING_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_US_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ERASED_FIELD_NUMBER: _ClassVar[int]
    ERASURE_UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    CHAINS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    signed_manifest: bytes
    signed_closing: bytes
    number: int
    received_us: int
    verdict: str
    erased: bool
    erasure_unfinished: bool
    team: str
    held: bool
    chains: _containers.RepeatedCompositeFieldContainer[EventPage]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., signed_manifest: _Optional[bytes] = ..., signed_closing: _Optional[bytes] = ..., number: _Optional[int] = ..., received_us: _Optional[int] = ..., verdict: _Optional[str] = ..., erased: _Optional[bool] = ..., erasure_unfinished: _Optional[bool] = ..., team: _Optional[str] = ..., held: _Optional[bool] = ..., chains: _Optional[_Iterable[_Union[EventPage, _Mapping]]] = ...) -> None: ...

class OpenRunRequest(_message.Message):
    __slots__ = ("signed_manifest", "name", "labels", "agent_token")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SIGNED_MANIFEST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    AGENT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    signed_manifest: bytes
    name: str
    labels: _containers.ScalarMap[str, str]
    agent_token: str
    def __init__(self, signed_manifest: _Optional[bytes] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., agent_token: _Optional[str] = ...) -> None: ...

class CloseRunRequest(_message.Message):
    __slots__ = ("signed_closing", "run")
    SIGNED_CLOSING_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    signed_closing: bytes
    run: str
    def __init__(self, signed_closing: _Optional[bytes] = ..., run: _Optional[str] = ...) -> None: ...

class CloseRunResponse(_message.Message):
    __slots__ = ("signed_receipt",)
    SIGNED_RECEIPT_FIELD_NUMBER: _ClassVar[int]
    signed_receipt: bytes
    def __init__(self, signed_receipt: _Optional[bytes] = ...) -> None: ...

class AttendRunsRequest(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, runs: _Optional[_Iterable[str]] = ...) -> None: ...

class AttendRunsResponse(_message.Message):
    __slots__ = ("closed",)
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    closed: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, closed: _Optional[_Iterable[str]] = ...) -> None: ...

class FinishErasureRequest(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: str
    def __init__(self, run: _Optional[str] = ...) -> None: ...

class FinishErasureResponse(_message.Message):
    __slots__ = ("finished", "obstacle")
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    finished: bool
    obstacle: str
    def __init__(self, finished: _Optional[bool] = ..., obstacle: _Optional[str] = ...) -> None: ...

class HoldRunRequest(_message.Message):
    __slots__ = ("run", "reason")
    RUN_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    run: str
    reason: str
    def __init__(self, run: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ReleaseRunRequest(_message.Message):
    __slots__ = ("run", "all")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    run: str
    all: bool
    def __init__(self, run: _Optional[str] = ..., all: _Optional[bool] = ...) -> None: ...

class ListHoldsRequest(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: str
    def __init__(self, run: _Optional[str] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("reason", "placed_by", "placed_us")
    REASON_FIELD_NUMBER: _ClassVar[int]
    PLACED_BY_FIELD_NUMBER: _ClassVar[int]
    PLACED_US_FIELD_NUMBER: _ClassVar[int]
    reason: str
    placed_by: str
    placed_us: int
    def __init__(self, reason: _Optional[str] = ..., placed_by: _Optional[str] = ..., placed_us: _Optional[int] = ...) -> None: ...

class Holds(_message.Message):
    __slots__ = ("holds",)
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    holds: _containers.RepeatedCompositeFieldContainer[Hold]
    def __init__(self, holds: _Optional[_Iterable[_Union[Hold, _Mapping]]] = ...) -> None: ...

class AppendRequest(_message.Message):
    __slots__ = ("batches",)
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[Batch]
    def __init__(self, batches: _Optional[_Iterable[_Union[Batch, _Mapping]]] = ...) -> None: ...

class AppendResponse(_message.Message):
    __slots__ = ("heads",)
    HEADS_FIELD_NUMBER: _ClassVar[int]
    heads: _containers.RepeatedCompositeFieldContainer[Head]
    def __init__(self, heads: _Optional[_Iterable[_Union[Head, _Mapping]]] = ...) -> None: ...

class ReadEventsRequest(_message.Message):
    __slots__ = ("run", "writer", "after_seq", "limit")
    RUN_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    run: str
    writer: str
    after_seq: int
    limit: int
    def __init__(self, run: _Optional[str] = ..., writer: _Optional[str] = ..., after_seq: _Optional[int] = ..., limit: _Optional[int] = ...) -> None: ...

class FollowEventsRequest(_message.Message):
    __slots__ = ("run", "after_seq")
    class AfterSeqEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RUN_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    run: str
    after_seq: _containers.ScalarMap[str, int]
    def __init__(self, run: _Optional[str] = ..., after_seq: _Optional[_Mapping[str, int]] = ...) -> None: ...

class EventPage(_message.Message):
    __slots__ = ("run", "writer", "events")
    RUN_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    run: str
    writer: str
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, run: _Optional[str] = ..., writer: _Optional[str] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class GetHeadsRequest(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: str
    def __init__(self, run: _Optional[str] = ...) -> None: ...

class GetHeadsResponse(_message.Message):
    __slots__ = ("heads",)
    HEADS_FIELD_NUMBER: _ClassVar[int]
    heads: _containers.RepeatedCompositeFieldContainer[Head]
    def __init__(self, heads: _Optional[_Iterable[_Union[Head, _Mapping]]] = ...) -> None: ...

class SearchRunsRequest(_message.Message):
    __slots__ = ("id_prefix", "name", "harness", "labels", "opened_from_us", "opened_until_us", "closed", "verdict", "finding_kind", "before_number", "limit", "event_kind", "team", "ids", "held", "last_written_before_us", "with_events")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HARNESS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    OPENED_FROM_US_FIELD_NUMBER: _ClassVar[int]
    OPENED_UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FINDING_KIND_FIELD_NUMBER: _ClassVar[int]
    BEFORE_NUMBER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    EVENT_KIND_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    LAST_WRITTEN_BEFORE_US_FIELD_NUMBER: _ClassVar[int]
    WITH_EVENTS_FIELD_NUMBER: _ClassVar[int]
    id_prefix: str
    name: str
    harness: str
    labels: _containers.ScalarMap[str, str]
    opened_from_us: int
    opened_until_us: int
    closed: bool
    verdict: str
    finding_kind: str
    before_number: int
    limit: int
    event_kind: str
    team: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    held: bool
    last_written_before_us: int
    with_events: bool
    def __init__(self, id_prefix: _Optional[str] = ..., name: _Optional[str] = ..., harness: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., opened_from_us: _Optional[int] = ..., opened_until_us: _Optional[int] = ..., closed: _Optional[bool] = ..., verdict: _Optional[str] = ..., finding_kind: _Optional[str] = ..., before_number: _Optional[int] = ..., limit: _Optional[int] = ..., event_kind: _Optional[str] = ..., team: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., held: _Optional[bool] = ..., last_written_before_us: _Optional[int] = ..., with_events: _Optional[bool] = ...) -> None: ...

class SearchRunsResponse(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Run]
    def __init__(self, runs: _Optional[_Iterable[_Union[Run, _Mapping]]] = ...) -> None: ...
