"""A record's files as lists of entries that can be edited and saved again. Knows nothing of any harness's rules."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

_EVENT = re.compile(r"(.*event-)\d+(-.*\.json)")
_PARTS = """SELECT part.id, part.message_id, part.session_id, part.data FROM part
            JOIN message ON message.id = part.message_id ORDER BY message.time_created, message.id, part.id"""


@dataclass(eq=False)
class Cell:
    """One entry. `labels` are the (file, entry) names under which it was last read or saved."""

    value: object
    labels: set = field(default_factory=set)
    owner: tuple = ()  # a database row's message and session


class Sheet:
    def __init__(self, files):
        self.lists, self._savers, self._untouched = [], [], {}
        events = [name for name in sorted(files) if _EVENT.fullmatch(name)]
        if events:
            self._events(events, files)
        for name, data in files.items():
            if name not in events:
                self._open(name, data)

    @property
    def cells(self):
        return [cell for cells in self.lists for cell in cells]

    def list_of(self, cell):
        return next(cells for cells in self.lists if cell in cells)

    def save(self):
        return self._untouched | {name: data for saver in self._savers for name, data in saver().items()}

    def _open(self, name, data):
        if name.endswith("opencode.db"):
            self._database(name, data)
        elif name.endswith(".jsonl"):
            self._lines(name, data.decode())
        elif name.endswith((".traj", ".traj.json", ".messages.json", "/export.json", "trajectory.json")):
            self._document(name, json.loads(data))
        elif name.endswith((".chat.history.md", ".llm.history")):
            self._text(name, data.decode())
        else:
            self._untouched[name] = data

    def _add(self, cells, saver):
        self.lists.append(cells)
        self._savers.append(saver)
        saver()

    def _lines(self, name, text):
        cells = [Cell(json.loads(line)) for line in text.split("\n") if line]

        def save():
            for number, cell in enumerate(cells, 1):
                cell.labels = {(name, f"line {number}")}
            return {name: "".join(json.dumps(cell.value) + "\n" for cell in cells).encode()}

        self._add(cells, save)

    def _document(self, name, document):
        keys = [key for key in ("messages", "history", "trajectory", "steps") if key in document]
        lists = {key: [Cell(value) for value in document[key]] for key in keys}

        def save():
            for key, cells in lists.items():
                for index, cell in enumerate(cells):
                    cell.labels = {(name, f"{key}[{index}]")}
            return {
                name: json.dumps(document | {key: [c.value for c in lists[key]] for key in keys}).encode()
            }

        self.lists += list(lists.values())[1:]
        self._add(lists[keys[0]], save)

    def _events(self, names, files):
        cells = [Cell(json.loads(files[name])) for name in names]
        start = _EVENT.fullmatch(names[0])[1]

        def save():
            saved = {f"{start}{index:05}-{cell.value['id']}.json": cell for index, cell in enumerate(cells)}
            for name, cell in saved.items():
                cell.labels = {(name, "")}
            return {name: json.dumps(cell.value).encode() for name, cell in saved.items()}

        self._add(cells, save)

    def _text(self, name, text):
        """A block starts at each of the harness's lines, and after them."""
        starts = (
            r"(?m)(?=^(?:-------|TO LLM .*|LLM RESPONSE .*)$)"
            if "llm" in name
            else r"(?m)(?<=  \n)(?=\n)|(?<=\n\n)(?=(?:>|####) .*  $)"
        )
        cells = [Cell({"text": block}) for block in re.split(starts, text) if block]

        def save():
            line = 1
            for cell in cells:
                count = cell.value["text"].count("\n")
                cell.labels = {(name, f"line {number}") for number in range(line, line + count)}
                line += count
            return {name: "".join(cell.value["text"] for cell in cells).encode()}

        self._add(cells, save)

    def _database(self, name, data):
        image = data[:18] + b"\1\1" + data[20:]  # out of write-ahead mode, which memory does not have
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(image)
            rows = database.execute(_PARTS).fetchall()
        cells = [Cell(json.loads(row[3]), {(name, f"part {row[0]}")}, row[1:3]) for row in rows]

        def save():
            with closing(sqlite3.connect(":memory:")) as database:
                database.deserialize(image)
                database.execute("DELETE FROM part")
                for index, cell in enumerate(cells):
                    cell.labels = {(name, f"part prt_{index:06}")}
                    database.execute(
                        "INSERT INTO part (id, message_id, session_id, time_created, time_updated, data)"
                        " VALUES (?, ?, ?, 0, 0, ?)",
                        (f"prt_{index:06}", *cell.owner, json.dumps(cell.value)),
                    )
                database.commit()
                return {name: database.serialize()}

        self._add(cells, save)


def strings(value, path=()):
    """Each string inside a value, with the container and the key that hold it."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, str):
            yield value, key, (*path, key)
        elif isinstance(inner, dict | list):
            yield from strings(inner, (*path, key))
