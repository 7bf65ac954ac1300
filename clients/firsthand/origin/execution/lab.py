"""Fingerprints programs in a few sandboxes at once, each distinct program once, and counts the cost."""

import os
import queue
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Self

from firsthand.origin.execution.confinement import Interpreter
from firsthand.origin.execution.runner import FLAKY, Runner, Setup
from firsthand_reconciler.origin.behaviour import Observation
from firsthand_reconciler.origin.source import program_key

Progress = Callable[[int, int], None]

_MAX_SANDBOXES = 8


class SandboxLab:
    """The `Lab` that really runs programs. Use it in `with`, which ends its sandboxes."""

    def __init__(self, setup: Setup, progress: Progress = lambda done, total: None) -> None:
        self.function = setup.function
        self.executions = 0
        self._progress = progress
        self._keys: dict[str, bytes] = {}
        self._observations: dict[bytes, Observation] = {}
        self._repeated: set[bytes] = set()
        interpreter = Interpreter.find(setup.python)
        count = min(max(os.cpu_count() or 1, 2), _MAX_SANDBOXES)
        self._runners = [Runner(setup, interpreter) for _ in range(count)]
        self._idle: queue.LifoQueue[Runner] = queue.LifoQueue()
        for runner in self._runners:
            self._idle.put(runner)
        self._threads = ThreadPoolExecutor(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for runner in self._runners:
            runner.interrupt()
        self._threads.shutdown()
        for runner in self._runners:
            runner.close()

    @cached_property
    def inputs(self) -> list[str]:
        """The battery as text. Raises FormatError if the probe file does not load."""
        return self._runners[-1].inputs()

    @property
    def programs(self) -> int:
        return len(self._observations)

    def has_run(self, code: str) -> bool:
        return self._key(code) in self._observations

    def observe(self, code: str) -> Observation:
        key = self._key(code)
        if key not in self._observations:
            self.executions += 1
            self._observations[key] = self._run(code, 1)
        return self._observations[key]

    def prepare(self, codes: Iterable[str]) -> None:
        """Runs those of `codes` that have not run yet, in parallel."""
        pending = {}
        for code in codes:
            key = self._key(code)
            if key not in self._observations and key not in pending:
                pending[key] = self._threads.submit(self._run, code, 1)
                self._progress(0, len(pending))
        for done, (key, future) in enumerate(pending.items(), 1):
            self._observations[key] = future.result()
            self.executions += 1
            self._progress(done, len(pending))

    def repeat(self, codes: Iterable[str], processes: int, rounds: int) -> bool:
        """Runs programs again, and says whether any has now proved flaky.

        Chance shows between processes; a probe that keeps state shows between rounds in one process.
        """
        fresh = {self._key(code): code for code in codes if self.observe(code).behaviour}
        jobs = [
            (key, self._observations[key].behaviour, self._threads.submit(self._run, code, rounds))
            for key, code in fresh.items()
            if key not in self._repeated
            for _ in range(processes)
        ]
        self._repeated.update(fresh)
        self.executions += len(jobs) * rounds
        flaky = [key for key, first, future in jobs if future.result().behaviour != first]
        self._observations.update(dict.fromkeys(flaky, FLAKY))
        return bool(flaky)

    def _key(self, code: str) -> bytes:
        if code not in self._keys:
            self._keys[code] = program_key(code)
        return self._keys[code]

    def _run(self, code: str, rounds: int) -> Observation:
        runner = self._idle.get()
        try:
            return runner.run(code.removeprefix("\ufeff"), rounds)
        finally:
            self._idle.put(runner)
