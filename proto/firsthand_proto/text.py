"""Text and times as people and their programs really write them."""

import codecs
import re
import time
from datetime import UTC, datetime, timedelta

from firsthand_proto.errors import FormatError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?:[ Tt_]+(.*))?")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?:[ ,T]+(.*))?")
_CLOCK = re.compile(r"(\d{1,2})(:[\d:.,]+)\s*([AP]M)?\s*(.*)", re.IGNORECASE)
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 or UTF-32 where a byte-order mark or the NUL bytes say so. Line ends are kept."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) >= 4 and len(data) % 2 == 0:
        zeros = "".join("x" if byte else "0" for byte in data[:4])
        encoding = {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)
    try:
        return data.decode(encoding or "utf-8", errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise FormatError(
            f"byte {error.start} is not valid {error.encoding}; save the file as UTF-8"
        ) from error


def split_addresses(*settings: str) -> list[str]:
    """Each setting may name several, with commas or spaces."""
    return " ".join(settings).replace(",", " ").split()


def now_us() -> int:
    return time.time_ns() // 1000


def to_us(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def format_time(time_us: int) -> str:
    """ISO 8601 in UTC, to the second. A writer's clock may say anything, so this never fails."""
    try:
        return (_EPOCH + timedelta(microseconds=time_us)).isoformat(timespec="seconds").replace("+00:00", "Z")
    except OverflowError:
        return f"{time_us} µs from 1970"


def parse_time(value: str | float) -> datetime:
    """Epoch seconds or milliseconds, ISO 8601, RFC 2822 and their common respellings. No zone means UTC."""
    text = str(value).strip()
    try:
        moment = _parse(text)
    except (ValueError, OverflowError, OSError) as error:
        raise FormatError(f"{text!r} is not a time; write it like 2026-03-14T09:30:00Z") from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parse(text: str) -> datetime:
    if re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", text):
        seconds = float(text)
        while 1e11 <= abs(seconds) < 1e20:  # past the year 5000 as seconds, so a finer unit
            seconds /= 1000
        return _EPOCH + timedelta(seconds=seconds)
    if match := _YEAR_FIRST.fullmatch(text):
        return _at(int(match[1]), int(match[2]), int(match[3]), match[4])
    if match := _YEAR_LAST.fullmatch(text):
        first, second = int(match[1]), int(match[2])
        if first != second and max(first, second) <= 12:
            raise FormatError(f"{text!r} could be day/month or month/day; write the year first")
        return _at(int(match[3]), min(first, second), max(first, second), match[4])
    date, clock = re.split(r"\s+(?=\d{1,2}:)|$", text.replace(", ", " "), maxsplit=1)
    for spelling in _NAMED_MONTH:
        try:
            day = datetime.strptime(date, spelling)
        except ValueError:
            continue
        return _at(day.year, day.month, day.day, clock)
    from email.utils import parsedate_to_datetime  # slow to load, and every command imports this module

    return datetime.fromisoformat(text) if text[:8].isdigit() else parsedate_to_datetime(text)


def _at(year: int, month: int, day: int, clock: str | None) -> datetime:
    if match := _CLOCK.fullmatch(clock or ""):
        hour = int(match[1]) % 12 + 12 * (match[3].upper() == "PM") if match[3] else int(match[1])
        zone = re.sub(r"^(UTC|GMT|Z)\s*", "", match[4].upper())
        clock = f"{hour:02}{match[2]}{zone}"
    return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{clock or '00'}")
