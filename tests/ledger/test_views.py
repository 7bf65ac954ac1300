"""The SQL views and `firsthand sql` take any payload, and give away no secret."""

import json
import re

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

import firsthand
from firsthand_proto.payloads import to_json

AWKWARD = st.lists(
    st.sampled_from(["\0", "\1", "\\", "u0000", "000", "\ud83d", "\ude00", "é", '"', "a"])
).map("".join)
KEY = "sk-ant-api03-" + "Zq7Lm2Xw9Rt4" * 7


@pytest.fixture(scope="module")
def ask(_common_server):
    with psycopg.connect(_common_server.owner) as connection:
        yield lambda function, payload: connection.execute(
            f"SELECT firsthand.{function}(%s)", [payload]
        ).fetchone()[0]


@given(text=AWKWARD)
def test_json_loses_only_what_postgres_cannot_hold(ask, text):
    payload = to_json({"text": text})
    assert ask("as_json", payload) == {
        "text": re.sub("[\0\ud800-\udfff]", "\ufffd", json.loads(payload)["text"])
    }


@given(text=AWKWARD)
def test_other_text_loses_only_its_nuls(ask, text):
    payload = b"not JSON: " + text.encode(errors="ignore")
    assert ask("as_text", payload) == payload.decode().replace("\0", "\ufffd")


def rows(cli, served, run, columns, *options):
    query = f"SELECT {columns} FROM events WHERE run = '{run.id}' AND kind = 'note' ORDER BY seq"
    result = cli("sql", query, "--database", served.database, *options)
    return [json.loads(line) for line in result.stdout.splitlines()] or result.stderr


def test_no_payload_breaks_a_query(common, cli):
    with firsthand.open_run() as masked:
        masked.emit("note", {"argv": ["curl", "\0"]})
    assert rows(cli, common, masked, "text::jsonb -> 'argv' AS a, seq AS a") == [
        {"a": ["curl", "\ufffd"], "a (2)": 1}
    ]
    with firsthand.open_run() as refused:
        for payload in (b"\xff\0", b"[NaN]", b"[1e999999]", b"[" * 100_000 + b'"\\u0000"'):
            refused.emit("note", payload)
    assert rows(cli, common, refused, "data, text IS NULL AS binary") == [
        {"data": None, "binary": binary} for binary in (True, False, False, False)
    ]


@pytest.mark.extended
def test_json_that_python_cannot_hold_is_printed_as_text(common, cli):
    with firsthand.open_run() as run:
        for payload in ("[" * 2000 + "]" * 2000, "[" * 600 + "]" * 600, "9" * 5000):
            run.emit("note", payload)
    assert [row["data"] == row["text"] for row in rows(cli, common, run, "*")] == [True] * 3


@pytest.mark.extended
def test_rows_errors_and_listings_are_masked(common, cli):
    with firsthand.open_run(labels={"key": KEY}) as run:
        for payload in (KEY, "it is hunter2hunter2", {"password": "hunter2hunter2"}, b"FHE\x01packed"):
            run.emit("note", payload)
    masked = json.dumps([rows(cli, common, run, columns) for columns in ("payload, text, data", "text::int")])
    for secret in (KEY, "hunter2hunter2"):
        assert secret not in masked
        assert secret.encode().hex() not in masked
    assert "packed, so it cannot be masked" in masked
    assert rows(cli, common, run, "payload", "--with-secrets")[0] == {"payload": KEY.encode().hex()}
    listed = cli("runs", "--tsv", "--label", f"key={KEY}").stdout
    assert run.id in listed
    assert KEY not in listed
    assert KEY in cli("runs", "--with-secrets").stdout


def test_a_bare_secret_is_masked_whatever_the_query_says_of_its_run(served, cli):
    with firsthand.open_run() as run:
        run.emit("setting", {"password": "hunter2hunter2"})
        run.emit("note", "it is hunter2hunter2")
    queries = (
        f"SELECT text FROM events WHERE kind = 'note' AND run <> '{'0' * 64}'",
        "SELECT text::int FROM events WHERE kind = 'note'",
    )
    for query in queries:
        result = cli("sql", query, "--database", served.database)
        assert "it is [secret 1]" in result.stdout + result.stderr
