import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.origin import source
from firsthand_reconciler.origin.archives import read_archives
from firsthand_reconciler.origin.history import History
from support.origins import router, write_archive
from support.tools import PROJECT

LINE = {"agent": "a", "version": 1, "created": 1_700_000_000, "code": "x = 1"}


def read(tmp_path, data):
    path = tmp_path / "archive.jsonl"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_archives([str(path)])


@pytest.mark.parametrize(
    "data",
    [
        f"\r\n{json.dumps(LINE)}\r\n\r\n".encode("utf-8-sig"),
        json.dumps(LINE).encode("utf-16"),
        json.dumps([LINE], indent=2),
        json.dumps(LINE) + "\n" + json.dumps({**LINE, "version": "1"}),
        json.dumps({**LINE, "version": 1.0, "created": "2023-11-15T00:13:20+02:00"}),
        json.dumps({**LINE, "created": "2023-11-14 22:13:20", "parent": None, "score": 3}),
        json.dumps({**LINE, "created": "1700000000000"}),
    ],
)
def test_other_spellings_read_alike(tmp_path, data):
    (version,) = read(tmp_path, data)
    assert (version.ref.to_json(), version.created) == ({"agent": "a", "version": 1}, 1_700_000_000)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"agent": "a", "vers', "line 3 is not JSON"),
        ("[" * 100_000, "line 3 is not JSON"),
        ('{"agent": "a"}', "line 3: lacks version, created, code"),
        (json.dumps({**LINE, "code": "x = 2"}), "line 3: a:1 appears again"),
        (json.dumps({**LINE, "created": "soon"}), "line 3: 'soon' is not a time"),
        (json.dumps({**LINE, "created": float("nan")}), "line 3: 'nan' is not a time"),
        (json.dumps({**LINE, "version": None}), 'line 3: "version" must be text or a number'),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_line_is_named(tmp_path, second, message):
    with pytest.raises(FormatError, match=message):
        read(tmp_path, f"{json.dumps(LINE)}\n\n{second}")


_JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3)


@given(st.dictionaries(st.sampled_from([*LINE, "parent"]), _JSON))
def test_any_line_is_read_or_refused(tmp_path_factory, changes):
    try:
        assert len(read(tmp_path_factory.getbasetemp(), json.dumps({**LINE, **changes}))) == 1
    except FormatError as error:
        assert "line 1" in str(error)


def history(tmp_path, rows):
    return History(read_archives([write_archive(tmp_path / "archive.jsonl", rows)]))


def test_equal_dates_fall_back_on_the_version_number(tmp_path):
    made = history(tmp_path, [("a:v10", 1, ""), ("a:v9", 1, "")])
    assert made.parent(made.find("a:v10")) is made.find("a:v9")


def test_a_ring_of_parents_is_refused(tmp_path):
    with pytest.raises(FormatError, match="its own ancestor"):
        history(tmp_path, [("a:1", 1, "", 2), ("a:2", 2, "", 1)])


def test_an_unknown_target_lists_what_there_is(tmp_path):
    with pytest.raises(FormatError, match="a has 2, 1"):
        history(tmp_path, [("a:1", 1, ""), ("a:2", 2, "")]).find("a:3")


def test_openevolve_folders_name_their_agents():
    folder = PROJECT / "examples" / "origin" / "openevolve"
    assert sorted(History(read_archives([str(folder)])).agents) == ["alice", "bob", "carol", "dave"]
    assert list(History(read_archives([f"eve={folder / 'bob'}"])).agents) == ["eve"]


def test_no_archive_in_a_folder_is_passed_over(tmp_path):
    top, deep = tmp_path / "top", tmp_path / "top" / "/".join("abcdefgh")
    for folder in (deep, top / "checkpoints", tmp_path / "elsewhere"):
        folder.mkdir(parents=True)
    write_archive(deep / "a.jsonl", [("deep:1", 1, "")])
    write_archive(top / "b.jsonl", [("beside:1", 1, "")])
    write_archive(tmp_path / "elsewhere" / "c.jsonl", [("linked:1", 1, "")])
    (top / "evolution_trace.jsonl").write_text('{"iteration": 1}\n')
    (top / "link").symlink_to(tmp_path / "elsewhere")
    (deep / "ring").symlink_to(top)
    assert sorted(History(read_archives([str(top)])).agents) == ["beside", "deep", "linked"]


def test_unrelated_folders_of_one_name_are_not_one_agent(tmp_path):
    example = PROJECT / "examples" / "origin" / "openevolve"
    for place, agent in (("one", "alice"), ("copy", "alice"), ("two", "bob")):
        shutil.copytree(example / agent, tmp_path / place / "out")
    assert len(read_archives([str(tmp_path / "one"), str(tmp_path / "copy")])) == 4
    with pytest.raises(FormatError, match="AGENT=FOLDER"):
        read_archives([str(tmp_path / "one"), str(tmp_path / "two")])


def test_an_implementation_takes_what_the_function_needs():
    found = source.implementation(router(style="helper") + "import os\ndef other(): return os\n", "route")
    assert found.text + "\n" == router(style="helper")
    plain, renamed = (source.implementation(router(style=s), "route") for s in ("plain", "renamed"))
    assert [plain.likeness(x).name for x in (plain, renamed, found)] == ["VERBATIM", "RENAMED", "REWRITTEN"]


def test_a_method_can_be_replaced():
    host = "class R:\n\x0c\n    @staticmethod\n    def route(): return 1\n"
    donor = "K = 2\nclass R:\n  def route(): return K\n"
    for hybrid in (
        source.graft(host, "R.route", donor),
        "K = 2\n" + source.splice(host, "R.route", source.region(donor, "R.route")),
    ):
        space = {"__name__": "test"}
        exec(hybrid, space)
        assert space["R"].route() == 2
