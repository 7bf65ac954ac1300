from firsthand_proto.v1 import ledger_pb2 as _ledger_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Entry(_message.Message):
    __slots__ = ("run", "format", "tokens", "summary", "commands", "files", "model_calls")
    RUN_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    MODEL_CALLS_FIELD_NUMBER: _ClassVar[int]
    run: str
    format: int
    tokens: _containers.RepeatedScalarFieldContainer[int]
    summary: str
    commands: str
    files: str
    model_calls: str
    def __init__(self, run: _Optional[str] = ..., format: _Optional[int] = ..., tokens: _Optional[_Iterable[int]] = ..., summary: _Optional[str] = ..., commands: _Optional[str] = ..., files: _Optional[str] = ..., model_calls: _Optional[str] = ...) -> None: ...

class StoreEntryResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListUnindexedRequest(_message.Message):
    __slots__ = ("format", "among")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    AMONG_FIELD_NUMBER: _ClassVar[int]
    format: int
    among: _ledger_pb2.SearchRunsRequest
    def __init__(self, format: _Optional[int] = ..., among: _Optional[_Union[_ledger_pb2.SearchRunsRequest, _Mapping]] = ...) -> None: ...

class ListUnindexedResponse(_message.Message):
    __slots__ = ("closed", "open", "erased")
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    ERASED_FIELD_NUMBER: _ClassVar[int]
    closed: _containers.RepeatedScalarFieldContainer[str]
    open: _containers.RepeatedScalarFieldContainer[str]
    erased: int
    def __init__(self, closed: _Optional[_Iterable[str]] = ..., open: _Optional[_Iterable[str]] = ..., erased: _Optional[int] = ...) -> None: ...

class FindRunsRequest(_message.Message):
    __slots__ = ("tokens", "any")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    ANY_FIELD_NUMBER: _ClassVar[int]
    tokens: _containers.RepeatedScalarFieldContainer[int]
    any: bool
    def __init__(self, tokens: _Optional[_Iterable[int]] = ..., any: _Optional[bool] = ...) -> None: ...

class FindRunsResponse(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, runs: _Optional[_Iterable[str]] = ...) -> None: ...

class ReadEntriesRequest(_message.Message):
    __slots__ = ("format", "runs", "tokens", "commands", "files")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    format: int
    runs: _containers.RepeatedScalarFieldContainer[str]
    tokens: _containers.RepeatedScalarFieldContainer[int]
    commands: bool
    files: bool
    def __init__(self, format: _Optional[int] = ..., runs: _Optional[_Iterable[str]] = ..., tokens: _Optional[_Iterable[int]] = ..., commands: _Optional[bool] = ..., files: _Optional[bool] = ...) -> None: ...

class ReadEntriesResponse(_message.Message):
    __slots__ = ("entries", "remaining")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    remaining: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., remaining: _Optional[_Iterable[str]] = ...) -> None: ...
