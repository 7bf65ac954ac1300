"""What the tracer stops a harness for. Each stop is a context switch, so they are counted, not timed."""

import sys

import pytest

from support.witnessed import TRACED_MODES, Witnessed

REPEATS = 500
_COUNTER = """
import os, resource, sys, threading

def count():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    for _ in range({repeats}):
        {statement}
    stops.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)

stops = []
thread = threading.Thread(target=count)
thread.start()
thread.join()
with open("stops", "w") as result:
    print(stops[0], file=result)
"""


def stops_in_a_new_thread(workspace, statement, mode="trace,sandbox"):
    program = _COUNTER.format(repeats=REPEATS, statement=statement)
    assert Witnessed(workspace, mode=mode).start(sys.executable, "-c", program).status == 0
    return int((workspace / "stops").read_text())


def test_stops_can_be_counted(workspace):
    assert stops_in_a_new_thread(workspace, "os.close(os.open(os.devnull, os.O_WRONLY))") >= REPEATS


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_a_thread_that_does_nothing_of_interest_is_left_alone(workspace, mode):
    assert stops_in_a_new_thread(workspace, "os.getppid()", mode) < REPEATS / 10


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_reading_a_file_stops_nobody(workspace, mode):
    assert stops_in_a_new_thread(workspace, "open(os.__file__).close()", mode) < REPEATS / 10
