"""Which gRPC status each failure gets."""

import logging

import psycopg
from google.protobuf.message import DecodeError
from grpc import StatusCode

from firsthand_ledger.database import describe
from firsthand_ledger.tree import DamagedLogError
from firsthand_proto.errors import FormatError, UnreachableError, VerificationError
from firsthand_proto.v1.conventions import RETRY_TRAILER, RUN_TRAILER

log = logging.getLogger(__name__)

_BY_SQLSTATE = {
    "FH001": StatusCode.FAILED_PRECONDITION,  # a gap, a fork or a finished chain
    "23514": StatusCode.INVALID_ARGUMENT,  # a hash that does not match
    "42501": StatusCode.PERMISSION_DENIED,  # a row policy
    "25006": StatusCode.UNAVAILABLE,  # the primary has become a standby
    "25P03": StatusCode.UNAVAILABLE,  # this server stalled inside a transaction
}


class Refusal(Exception):
    def __init__(self, code: StatusCode, message: str, *, run: str = "", retry_ms: int = 0) -> None:
        super().__init__(message)
        self.code, self.run, self.retry_ms = code, run, retry_ms

    @property
    def trailers(self) -> tuple[tuple[str, str], ...]:
        pairs = ((RUN_TRAILER, self.run), (RETRY_TRAILER, self.retry_ms))
        return tuple((name, str(value)) for name, value in pairs if value)


def refusal_for(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case DecodeError():
            return Refusal(StatusCode.INVALID_ARGUMENT, "the request is not a valid message")
        case FormatError() | VerificationError():
            return Refusal(StatusCode.INVALID_ARGUMENT, str(error))
        case DamagedLogError():
            return Refusal(StatusCode.DATA_LOSS, str(error))
        case UnreachableError():
            return Refusal(StatusCode.UNAVAILABLE, str(error))
        case psycopg.Error() if error.sqlstate in _BY_SQLSTATE:
            return Refusal(_BY_SQLSTATE[error.sqlstate], describe(error))
        case psycopg.OperationalError() | psycopg.InterfaceError():
            return Refusal(StatusCode.UNAVAILABLE, f"the database is not available: {describe(error)}")
        case psycopg.DataError():
            return Refusal(StatusCode.INVALID_ARGUMENT, describe(error))
    log.error("internal error", extra={"cause": describe(error), "type": type(error).__name__})
    return Refusal(StatusCode.INTERNAL, f"internal error: {describe(error)}")
