import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from firsthand_ledger.anchors import read_anchors, remembered_targets
from firsthand_ledger.anchors.folder import Folder
from firsthand_ledger.anchors.git import GitRepository
from firsthand_ledger.anchors.memory import Memory
from firsthand_ledger.anchors.target import ConflictError, origin_hash, size_of
from firsthand_proto.errors import FormatError, UnreachableError
from firsthand_proto.keys import SigningKey
from support.logs import ORIGIN, MemoryLog
from support.tools import require


def log(size, branch=b"", **options):
    return MemoryLog.of_size(size, branch, **options).for_anchoring()


def sizes(target, origin=ORIGIN):
    return list(map(size_of, read_anchors(str(target), origin)))


def git(folder, *arguments):
    argv = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(params=["folder", "git", "git by URL"])
def target(request, tmp_path):
    place = tmp_path / "an anchor's plâce"
    if request.param == "git by URL":
        git(tmp_path, "init", "--bare", place)
        return GitRepository(place.as_uri())
    return Folder(place) if request.param == "folder" else GitRepository(str(place))


def test_a_target_keeps_every_checkpoint_of_each_log_once(target):
    for size in (3, 3, 9, 12):
        target.publish(log(size))
    target.publish(log(5, origin="example.com/another"))
    assert read_anchors(target.name, ORIGIN) == [log(size).latest() for size in (3, 9, 12)]
    assert sizes(target.name, "example.com/another") == [5]
    with pytest.raises(UnreachableError, match="holds no checkpoint"):
        read_anchors(target.name, "example.com/never-anchored")


def test_a_fork_or_rollback_is_not_published(target):
    target.publish(log(6))
    for reason, dishonest in [
        ("forked", log(6, b"fork")),
        ("forked", log(9, b"fork")),
        ("rolled back", log(5)),
        ("not signed by this log", log(9, key=SigningKey.generate())),
    ]:
        with pytest.raises(ConflictError, match=reason):
            target.publish(dishonest)
    assert sizes(target.name) == [6]


def test_a_working_repository_is_left_as_it_was(tmp_path, monkeypatch):
    git(tmp_path, "init")
    (tmp_path / "staged").write_text("work in progress")
    git(tmp_path, "add", "staged")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / ".git/index"))
    GitRepository(str(tmp_path)).publish(log(4))
    assert git(tmp_path, "status", "--porcelain") == "A  staged\n"
    assert sizes(tmp_path) == [4]


def test_a_later_commit_cannot_hide_an_earlier_checkpoint(tmp_path):
    target = GitRepository(str(tmp_path / "anchors.git"))
    target.publish(log(6))
    git(tmp_path, "clone", "anchors.git", "clone")
    (tmp_path / "clone" / origin_hash(ORIGIN) / "checkpoint").write_bytes(log(2).latest())
    git(tmp_path / "clone", "commit", "-am", "Nothing to see")
    git(tmp_path / "clone", "push")
    assert sizes(target.name) == [2, 6]
    with pytest.raises(ConflictError):
        target.publish(log(3))


def test_publishers_that_race_all_get_through(tmp_path):
    git(tmp_path, "init", "--bare")
    origins = [f"example.com/{number}" for number in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda origin: GitRepository(str(tmp_path)).publish(log(4, origin=origin)), origins))
    assert [sizes(tmp_path, origin) for origin in origins] == [[4]] * 3


def test_what_was_anchored_is_remembered_even_if_the_target_is_wiped(tmp_path):
    memory, place = Memory(tmp_path / "home", ORIGIN), tmp_path / "anchors"
    memory.publish(Folder(place), log(6))
    assert remembered_targets(tmp_path / "home", ORIGIN) == [str(place)]
    shutil.rmtree(place)
    with pytest.raises(UnreachableError):
        memory.publish(memory.all()[0].reopen(), log(7))
    with pytest.raises(UnreachableError):
        read_anchors(str(place), ORIGIN)
    with pytest.raises(ConflictError):
        memory.publish(Folder(tmp_path / "elsewhere"), log(7, b"fork"))
    memory.forget(f"{place}/")
    assert remembered_targets(tmp_path / "home", ORIGIN) == []


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("https://me:secret@example.com/a.git", "git+https://example.com/a.git"),
        ("https://secret@example.com/a.git", "git+https://example.com/a.git"),
        ("ssh://git@example.com/a.git", "git+ssh://git@example.com/a.git"),
        ("git@example.com:a.git", "git+git@example.com:a.git"),
        ("--upload-pack=x", f"git+{Path.cwd()}/--upload-pack=x"),
    ],
)
def test_a_repositorys_name_holds_no_secret(location, name):
    assert GitRepository(location).name == name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_checkpoint_that_came_by_mail_still_verifies(tmp_path, encoding):
    signed, file = log(4).latest(), tmp_path / "theirs.txt"
    file.write_bytes(("\n" + signed.decode().strip()).replace("\n", " \r\n").encode(encoding))
    assert read_anchors(str(file), ORIGIN) == [signed]
    file.write_text("see you on Monday")
    with pytest.raises(FormatError, match="is not a checkpoint"):
        read_anchors(str(file), ORIGIN)
