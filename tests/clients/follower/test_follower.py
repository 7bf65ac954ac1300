import json
import os
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from firsthand.run.witness.follower import Earlier, Follower, RecordPlace, Traffic, files, opening
from firsthand_proto.payloads import read_bodies
from support.chains import MemoryChain
from support.tools import wait_for

OURS, THEIRS = "aaaaaaaa-1111", "bbbbbbbb-2222"


class Following:
    def __init__(self, place, **more):
        self.chain, self.traffic = MemoryChain(), Traffic()
        self.follower = Follower(self.chain, place, self.traffic, **more)
        self.look = self.follower.look

    def bodies(self, kind="record.file"):
        return [body for body in read_bodies(self.chain.events) if body.event.kind == kind]

    def copies(self, kind="record.file"):
        return [(body.header["path"], body.data) for body in self.bodies(kind)]

    def notes(self, kind):
        return [json.loads(event.payload) for event in self.chain.events if event.kind == kind]

    def exchange(self, prompt="", reply="", calls=(), history=(), **headers):
        request = {"model": "m", "messages": [*history, {"role": "user", "content": prompt}]}
        calls = [{"id": call, "function": {"name": "sh", "arguments": "{}"}} for call in calls]
        response = {
            "choices": [
                {"index": 0, "message": {"content": reply, "tool_calls": calls}, "finish_reason": "stop"}
            ]
        }
        bodies = (json.dumps(request).encode(), json.dumps(response).encode())
        self.traffic.observe("/v1/chat/completions", headers, *bodies, {"content-type": "application/json"})


def folder(root):
    return RecordPlace(root, ("**/*",), Earlier.RESUMED)


def sessions(root, **more):
    return RecordPlace(root, ("**/*.jsonl",), session_pattern=r"^([^/.]+)", **more)


def test_every_state_of_a_file_is_copied_once(tmp_path):
    path = tmp_path / "run [1].json"
    following = Following(RecordPlace.of_file(path))
    for content in (b'{"half', b'{"whole": 1}', b'{"whole": 1}', b'{"other": 2}', b""):
        (tmp_path / "draft").write_bytes(content)
        (tmp_path / "draft").rename(path)
        following.look()
    assert [data for _, data in following.copies()] == [b'{"half', b'{"whole": 1}', b'{"other": 2}', b""]


def test_copies_are_made_while_the_harness_runs_and_after_it(tmp_path):
    following = Following(folder(tmp_path / "not" / "yet"))
    with following.follower:
        (tmp_path / "not/yet/deep").mkdir(parents=True)
        (tmp_path / "not/yet/deep/log").write_bytes(b"one\n")
        wait_for(lambda: ("deep/log", b"one\n") in following.copies())
        (tmp_path / "not/yet/deep/log").write_bytes(b"two\n")
    assert following.copies()[-1] == ("deep/log", b"two\n")


def test_a_rewrite_that_restores_size_and_time_is_copied(tmp_path):
    path = tmp_path / "log"
    following = Following(folder(tmp_path))
    path.write_text("failed")
    following.look()
    before = path.stat()
    path.write_text("passed")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    following.look(last=True)
    assert following.copies() == [("log", b"failed"), ("log", b"passed")]


def test_a_removal_is_noted_and_a_return_is_copied_again(tmp_path):
    following = Following(folder(tmp_path))
    for change in (lambda p: p.write_text("x"), lambda p: p.unlink(), lambda p: p.write_text("x")):
        change(tmp_path / "log")
        following.look()
        following.look()
    assert [event.kind for event in following.chain.events] == [
        "record.file",
        "record.removed",
        "record.file",
    ]


def test_untouched_files_and_credentials_stay_out(tmp_path):
    (tmp_path / "old.json").write_text("an earlier run")
    following = Following(folder(tmp_path))
    for name in (".env", "auth.json", ".credentials.json", "new.json"):
        (tmp_path / name).write_text(name)
    following.look(last=True)
    assert following.copies() == [("new.json", b"new.json")]


@pytest.mark.parametrize(
    ("earlier", "baseline", "copy", "offset"),
    [
        (Earlier.RESUMED, b"old\n", b"old\nnew\n", None),
        (Earlier.OVERWRITTEN, b"", b"new\n", 4),
        (Earlier.UNKNOWN, b"", b"new\n", 4),
        (Earlier.SHARED, b"", b"new\n", 4),
    ],
)
def test_what_a_file_held_at_the_opening(tmp_path, earlier, baseline, copy, offset):
    (tmp_path / "log").write_bytes(b"old\n")
    following = Following(RecordPlace.of_file(tmp_path / "log", earlier))
    (tmp_path / "log").write_bytes(b"old\nnew\n")
    following.look()
    [before], [after] = following.bodies("record.baseline"), following.bodies()
    assert (before.data, before.header["sha256"]) == (baseline, sha256(b"old\n").hexdigest())
    assert (after.data, after.header.get("offset")) == (copy, offset)


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def trajectory(*texts):
    return json.dumps(
        {"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": talk(*texts)}
    ).encode()


def transcript(session, *texts):
    lines = (
        {"type": each["role"], "sessionId": session, "uuid": f"{session}-{n}", "message": each}
        for n, each in enumerate(talk(*texts))
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


OLD = ("example", "sample", "first task", "private answer")


@pytest.mark.parametrize(
    ("before", "sent", "after", "is_kept"),
    [
        (trajectory(*OLD), (), trajectory("second task", "done"), False),
        (trajectory(*OLD), OLD[:2], trajectory(*OLD[:2], "second task", "done"), False),
        (trajectory(*OLD), (), trajectory(*OLD), False),
        (
            transcript(THEIRS, *OLD),
            (),
            transcript(THEIRS, *OLD) + transcript(OURS, "second task", "done"),
            False,
        ),
        (trajectory(*OLD), OLD, trajectory(*OLD, "second task", "done"), True),
        (trajectory(*OLD), OLD, trajectory("second task", "done"), True),
        (trajectory(*OLD), (), trajectory(*OLD, "second task", "done"), True),
        (transcript(OURS, *OLD), OLD, transcript(OURS, *OLD, "second task", "done"), True),
    ],
    ids=["replaced", "same examples", "only touched", "shared", "resumed", "taken back", "kept", "appended"],
)
def test_an_earlier_record_is_stored_only_if_the_run_continues_it(tmp_path, before, sent, after, is_kept):
    path = tmp_path / "t.json"
    path.write_bytes(before)
    following = Following(RecordPlace.of_file(path))
    os.utime(path, (1, 1))
    following.look()
    following.exchange("second task", "done", history=talk(*sent))
    path.write_bytes(after)
    following.look(last=True)
    stored = b"".join(data for _, data in following.copies() + following.copies("record.baseline"))
    assert (b"private answer" in stored) == is_kept
    assert (b"second task" in stored) == (b"second task" in after)
    if is_kept:
        assert (following.copies("record.baseline")[-1][1], following.copies()[-1][1]) == (before, after)


@pytest.mark.parametrize(
    ("call", "is_made_again", "is_kept"),
    [
        ("call_Zq81LmXv4Rt7Bw2K", False, True),
        ("call_Zq81LmXv4Rt7Bw2K", True, False),
        ("call_1", False, False),
    ],
    ids=["the provider's id", "a model that repeats its ids", "an example's id"],
)
def test_a_record_that_drops_its_last_turn_is_known_by_an_earlier_call(
    tmp_path, call, is_made_again, is_kept
):
    first_turn = [
        {"role": "user", "content": "first task"},
        {"role": "assistant", "tool_calls": [{"id": call, "function": {"name": "sh", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": call, "content": "ok"},
    ]

    def write(*last_turn):
        messages = [*first_turn, *talk(*last_turn)]
        path.write_text(json.dumps({"trajectory_format": "mini-swe-agent-1.1", "messages": messages}))

    path = tmp_path / "t.json"
    write("second task", "private answer")
    following = Following(RecordPlace.of_file(path))
    if is_made_again:
        following.exchange("first task", calls=[call])
    following.exchange("third task", "done", history=first_turn)
    write("third task", "done")
    following.look(last=True)
    assert (b"private answer" in following.copies("record.baseline")[-1][1]) == is_kept


def test_a_baseline_has_the_stamp_of_the_last_copy_of_the_run_before(tmp_path):
    first = Following(folder(tmp_path))
    for is_last in (False, True):
        (tmp_path / "draft").write_bytes(b"old\n")
        (tmp_path / "draft").rename(tmp_path / "log")
        first.look(last=is_last)
    second = Following(folder(tmp_path))
    (tmp_path / "log").write_bytes(b"old\nnew\n")
    second.look()
    stamps = [body.header["stamp"] for body in (*first.bodies(), *second.bodies("record.baseline"))]
    assert stamps[0] != stamps[1] == stamps[2]


def test_a_run_that_writes_the_same_bytes_again_has_its_record(tmp_path):
    path, same = tmp_path / "t.json", trajectory("task", "done")
    path.write_bytes(same)
    following = Following(RecordPlace.of_file(path))
    following.exchange("task", "done")
    path.write_bytes(same)
    os.utime(path, (1, 1))
    following.look(last=True)
    assert (following.copies(), following.copies("record.baseline")) == (
        [("t.json", same)],
        [("t.json", b"")],
    )


def test_deleted_rows_are_not_copied(tmp_path):
    following = Following(folder(tmp_path))
    with closing(sqlite3.connect(tmp_path / "own.db")) as database:
        database.executescript("""
            PRAGMA secure_delete = OFF; CREATE TABLE said (text);
            INSERT INTO said VALUES ('kept'), ('private answer'); DELETE FROM said WHERE rowid = 2;
        """)
    assert b"private answer" in (tmp_path / "own.db").read_bytes()
    following.look(last=True)
    [(_, image)] = following.copies()
    assert b"kept" in image and b"private answer" not in image


def test_the_baseline_is_from_before_the_harness_could_change_it(tmp_path):
    (tmp_path / "log.jsonl").write_bytes(b"failed\n")
    following = Following(folder(tmp_path))
    (tmp_path / "log.jsonl").write_bytes(b"passed\nnew\n")
    following.look()
    assert following.copies("record.baseline") == [("log.jsonl", b"failed\n")]


def test_a_session_too_old_to_be_kept_has_a_baseline_or_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_KEPT_BYTES", 0)
    for name in ("log.jsonl", "whole.json"):
        (tmp_path / name).write_bytes(b"old\n")
    following = Following(folder(tmp_path))
    for name in ("log.jsonl", "whole.json"):
        (tmp_path / name).write_bytes(b"old\nnew\n")
    following.look()
    assert following.copies("record.baseline") == [("log.jsonl", b"old\n")]
    assert "whole.json" in following.notes("gap")[0]["reason"]


def test_only_the_session_that_a_header_names_is_copied(tmp_path):
    following = Following(sessions(tmp_path, named_on_wire=True))
    (tmp_path / OURS).mkdir()
    for name in (f"{OURS}.jsonl", f"{OURS}/helper.jsonl", f"{THEIRS}.jsonl"):
        (tmp_path / name).write_text("same prompt, same reply")
    following.exchange(f"same prompt, {THEIRS}", "same reply", **{"session-id": OURS})
    following.look(last=True)
    assert [path for path, _ in following.copies()] == [f"{OURS}.jsonl", f"{OURS}/helper.jsonl"]


@pytest.mark.parametrize("escaped", [False, True])
def test_without_headers_a_session_is_known_by_its_prompt_and_reply(tmp_path, escaped):
    following = Following(sessions(tmp_path))
    for name, prompt in ((OURS, 'Fix "it" — merci'), (THEIRS, "A secret")):
        (tmp_path / f"{name}.jsonl").write_text(json.dumps([prompt, "Done."], ensure_ascii=escaped))
    following.exchange('Fix "it" — merci', " Done.\n")
    following.look()
    assert [path for path, _ in following.copies()] == [f"{OURS}.jsonl"]


@pytest.mark.parametrize("filed", [{OURS: "call_ours", THEIRS: "call_theirs"}, {OURS: "no id at all"}])
def test_a_calls_id_counts_for_more_than_the_words_beside_it(tmp_path, filed):
    following = Following(sessions(tmp_path))
    for name, call in filed.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(["Fix it", "Looking.", call]))
    following.exchange("Fix it", "Looking.", ["call_ours"])
    following.look(last=True)
    assert [path for path, _ in following.copies()] == [f"{OURS}.jsonl"]


def test_identical_sessions_are_told_apart_by_who_wrote_them(tmp_path):
    (tmp_path / "older.jsonl").write_text("a secret")
    following = Following(sessions(tmp_path), wrote=lambda path: THEIRS not in path.name)
    for name in (OURS, THEIRS):
        (tmp_path / f"{name}.jsonl").write_text('["Fix it", "Done."]')
    (tmp_path / "older.jsonl").write_text("a secret, tidied by the harness")
    following.exchange("Fix it", "Done.")
    following.look(last=True)
    assert [path for path, _ in following.copies()] == [f"{OURS}.jsonl"]


def test_links_lead_nowhere_that_the_harness_cannot_go(tmp_path):
    root, outside = tmp_path / "record", tmp_path / "outside"
    for place in (root / "private", outside):
        place.mkdir(parents=True)
    following = Following(folder(root), hidden=[root / "private"])
    for place in (root / "private", outside):
        (place / "key").write_text("the secret")
    (root / "own").write_text("own")
    links = {
        "out": outside / "key",
        "in": root / "private/key",
        "folder": outside,
        "latest": "own",
        "loop": "loop",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    following.look(last=True)
    assert following.copies() == [("latest", b"own"), ("own", b"own")]
    assert {note["path"] for note in following.notes("record.skipped")} == {
        "out",
        "in",
        "folder",
        "loop",
        "pipe",
    }


@pytest.mark.parametrize(
    ("when", "copied"), [("before", True), ("later", False), ("turned", False), ("hidden", False)]
)
def test_a_link_to_a_folder_is_followed_only_if_it_is_the_users(tmp_path, when, copied):
    root, elsewhere, other = (tmp_path / name for name in ("state", "elsewhere", "other"))
    for place in (root, elsewhere / "app", other):
        place.mkdir(parents=True)
    (elsewhere / "app/loop").symlink_to(elsewhere)
    link = root / "projects"
    if when != "later":
        link.symlink_to(other if when == "turned" else elsewhere)
    hidden = [elsewhere] if when == "hidden" else []
    following = Following(RecordPlace(root, ("projects/**/*.jsonl",)), hidden=hidden)
    link.unlink(missing_ok=True)
    link.symlink_to(elsewhere)
    (elsewhere / "app/a.jsonl").write_text("new")
    following.look(last=True)
    assert following.copies() == [("projects/app/a.jsonl", b"new")] * copied


def test_a_root_that_becomes_a_link_is_not_followed(tmp_path):
    following = Following(folder(tmp_path / "record"))
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/key").write_text("the secret")
    (tmp_path / "record").symlink_to(tmp_path / "outside")
    following.look(last=True)
    assert following.copies() == []


def test_a_file_past_the_limit_is_reported(tmp_path):
    following = Following(folder(tmp_path))
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    following.look(last=True)
    assert following.follower.skipped == {"huge": "it is larger than 256 MiB"}


def rows(image, query):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(image)
        return database.execute(query).fetchall()


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "all.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        yield connection


def test_a_database_is_copied_with_its_log_and_without_an_open_transaction(tmp_path, database):
    following = Following(folder(tmp_path))
    database.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)")
    following.look(last=True)
    [(path, image)] = following.copies()
    assert (path, rows(image, "SELECT a FROM t")) == ("all.db", [(1,)])


def test_a_shared_database_gives_up_only_this_runs_sessions(tmp_path, database):
    database.executescript(f"""
        CREATE TABLE session (id, parent_id); CREATE TABLE message (session_id); CREATE TABLE part (session_id, data);
        CREATE TABLE credential (value); INSERT INTO credential VALUES ('a secret');
        INSERT INTO session VALUES ('{OURS}', NULL), ('{THEIRS}', NULL);
        INSERT INTO part VALUES ('{OURS}', 'inherited'), ('{THEIRS}', 'a secret')""")
    following = Following(RecordPlace(tmp_path, ("all.db",), named_on_wire=True, is_database=True))
    database.executescript(f"""
        INSERT INTO session VALUES ('helper', '{OURS}');
        INSERT INTO part VALUES ('{OURS}', 'new'), ('{THEIRS}', 'a secret'), ('helper', 'helping')""")
    following.exchange(**{"x-session-id": OURS})
    following.look()
    [(_, baseline)], [(_, copy)] = following.copies("record.baseline"), following.copies()
    assert rows(baseline, "SELECT data FROM part") == [("inherited",)]
    assert rows(copy, "SELECT data FROM part") == [("inherited",), ("new",), ("helping",)]
    assert b"a secret" not in baseline + copy
