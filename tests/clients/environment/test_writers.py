"""Telling the run's writes from somebody else's, whichever of the kernel and the tracer reports first."""

import os
import time

import pytest

from firsthand.run.witness.environment.contents import read_content
from firsthand.run.witness.environment.interim import Interim, State
from firsthand.run.witness.environment.writers import Writers


class Desk:
    def __init__(self, folder):
        self.file, self.writers = folder / "a.py", Writers(str(folder))
        self.interim = Interim(str(folder), self.writers)
        self.writers.watch_from_the_start("")

    def traced(self, name="a.py", is_move=False):
        self.writers.note_traced(name, time.monotonic_ns() // 1000, is_move=is_move)

    def notice(self):
        self.writers.read_reports()
        self.interim.read_written_files()
        self.interim.keep_written_files()

    def look(self):
        """Each content since the last look, and whether somebody else had a hand in it."""
        self.writers.read_reports()
        states = self.interim.leading_to("a.py", State(read_content(str(self.file)), 0))
        return [(state.content.data.decode(), state.writes.has_foreign) for state in states]


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    desk.writers.close()


def test_a_move_that_the_tracer_reports_late_hides_no_write_of_a_persons(desk, tmp_path):
    desk.file.write_text("person")
    desk.notice()
    (tmp_path / "new").write_text("the run's")
    os.replace(tmp_path / "new", desk.file)
    desk.notice()
    desk.traced(is_move=True)
    assert desk.look() == [("person", True), ("the run's", False)]
    desk.file.write_text("person again")
    desk.traced()
    desk.file.write_text("both")
    assert desk.look() == [("both", True)]


def test_a_file_that_the_run_holds_open_across_a_look_stays_the_runs(desk):
    desk.traced()
    with desk.file.open("w", buffering=1) as file:
        assert desk.look() == [("", False)]
        file.write("one\n")
        assert desk.look() == [("one\n", False)]
        file.write("two\n")
    assert desk.look() == [("one\ntwo\n", False)]
    desk.file.write_text("person")
    assert desk.look() == [("person", True)]


def test_a_file_that_is_moved_while_open_is_written_once(desk, tmp_path):
    desk.traced("new")
    with (tmp_path / "new").open("w", buffering=1) as file:
        file.write("one\n")
        os.replace(tmp_path / "new", desk.file)
        desk.traced(is_move=True)
    assert desk.look() == [("one\n", False)]
