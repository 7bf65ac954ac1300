"""What a run needs of whoever watermarks it."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class MarkerService(Protocol):
    """Marks for the harness while it runs."""

    folder: Path
    socket_path: Path

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]: ...

    def warnings(self) -> list[str]: ...


class Marking(Protocol):
    """The user's key and settings."""

    @property
    def key_path(self) -> Path: ...

    @property
    def declaration(self) -> str: ...

    def check(self, harness: str | None, record: Path | None, patterns: Iterable[str] = ...) -> None: ...

    def serving(self) -> AbstractContextManager[MarkerService]: ...
