import os

import click
import pytest

from firsthand.cli.files import check_outputs, write_output


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    (tmp_path / "records").mkdir()
    (tmp_path / "records/a.jsonl").write_text("{}")
    return tmp_path / "records/a.jsonl"


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("as_folder", [False, True])
def test_a_link_to_an_input_is_refused(record, tmp_path, link, as_folder):
    link(record, tmp_path / "page.html")
    with pytest.raises(click.UsageError, match="--html would overwrite"):
        check_outputs({"--html": tmp_path / "page.html"}, [record.parent if as_folder else record])


def test_a_file_that_an_input_folder_links_to_is_refused(record, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/b.jsonl").symlink_to(record)
    with pytest.raises(click.UsageError, match="would overwrite"):
        check_outputs({"-o": record}, [tmp_path / "links"])


def test_this_hosts_keys_and_trust_file_are_always_inputs(record, tmp_path, monkeypatch):
    key = tmp_path / "home/keys/log.pem"
    write_output(key, b"key")
    monkeypatch.setenv("FIRSTHAND_TRUST", str(record))
    for path in (key, record):
        with pytest.raises(click.UsageError, match="would overwrite"):
            check_outputs({"-o": path})


def test_paths_that_cannot_be_written_are_refused(record, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for path in (record.parent, record / "page.html", tmp_path / "loop"):
        with pytest.raises(click.UsageError, match="not a f"):
            check_outputs({"-o": path})
    with pytest.raises(click.UsageError, match="the same file"):
        check_outputs({"-o": tmp_path / "a", "--html": tmp_path / "records/../a"})


def test_an_earlier_page_is_replaced_by_a_private_one(record):
    page = record.with_name("page.html")
    page.write_text("old")
    page.chmod(0o644)
    check_outputs({"--html": page, "-o": None}, [record.parent, None, "last"])
    write_output(page, b"new")
    assert (page.read_text(), page.stat().st_mode & 0o777) == ("new", 0o600)
