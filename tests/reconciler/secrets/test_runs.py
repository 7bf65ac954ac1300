import base64
import gzip
import json
from dataclasses import replace

import pytest

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter, read_bodies, to_json
from firsthand_reconciler.citations.brief import brief
from firsthand_reconciler.report import terminal
from firsthand_reconciler.report.event import event_in_full
from firsthand_reconciler.report.html import render_html
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.runs import leaks_of, learning, secrets_of
from firsthand_reconciler.secrets.sightings import SightingChain, SightingWriter
from firsthand_reconciler.wire.headers import (
    FRAME,
    REQUEST,
    RESPONSE,
    frame_header,
    request_header,
    response_header,
)
from support.audited import memory_report
from support.audits import files_under, run_of
from support.captures import append_exchange, wire_lines
from support.chains import MemoryRun
from support.streams import chunk, completion, question, sse
from support.tools import CORPUS

KEY = "ghp_" + "Zq81LmXv4Rt7Bw2Kc9Nh5Jy3Pf6Sg0UaEiDo"
PIECES = [f"It is {KEY}."[at : at + 3] for at in range(0, len(KEY) + 7, 3)]
GZIP = {"content-encoding": "gzip"}


def in_parts(bodies, request, stream, headers):
    half = len(stream) // 2
    bodies.append(RESPONSE, response_header(request, 200, headers, ended=None), stream[:half])
    bodies.append(RESPONSE, response_header(request, 200, headers), stream[half:])


@pytest.mark.parametrize("way", ["plain", "compressed", "frames"])
def test_a_secret_in_the_chunks_of_a_reply_is_found_and_masked(way):
    run = MemoryRun()
    bodies = BodyWriter(run.chain(Standing.MODEL))
    request = bodies.append(REQUEST, request_header("POST", "/v1/chat/completions", {}), question())
    stream = sse(*(chunk(content=piece) for piece in PIECES))
    if way == "frames":
        for piece in PIECES:
            bodies.append(FRAME, frame_header(request, "provider"), json.dumps(chunk(content=piece)).encode())
    else:
        in_parts(bodies, request, *((stream, {}) if way == "plain" else (gzip.compress(stream), GZIP)))
    evidence = run.evidence()
    assert leaks_of(evidence, {}) == [("a GitHub token", ["model:2"])]
    secrets = secrets_of(evidence, {})
    shown = [event_in_full(evidence, "model", event.seq, secrets) for event in evidence.chains["model"]]
    for text in ("".join(e["text"] for e in shown), str([base64.b64decode(e["base64"]) for e in shown])):
        assert "It " in text and [piece for piece in PIECES[2:-1] if f'"{piece}"' in text] == []
    assert base64.b64decode(shown[0]["base64"]) == question()


def test_a_variable_is_noted_only_where_it_turns_up_and_then_known_everywhere():
    run, value = MemoryRun(), 'plain "words" only'
    known = Secrets({"A_TOKEN": value, "B_TOKEN": "never-turns-up"}).known.what
    bodies = SightingWriter(run.chain(Standing.MODEL), known)
    for text in ("hello", value, value):
        append_exchange(
            bodies, "/v1/chat/completions", gzip.compress(question(text)), completion("ok"), headers=GZIP
        )
    evidence = run.evidence()
    notes = [body.header.get("secrets") for body in read_bodies(evidence.chains["model"])]
    assert [note and note[0]["what"] for note in notes[::2]] == [None, "the value of A_TOKEN", None]
    assert "B_TOKEN" not in str(notes) and "words" not in str(notes)
    assert leaks_of(evidence, {}) == [("the value of A_TOKEN", ["model:3"])]
    live = Secrets()
    masked = [live.mask(value) for _ in learning(evidence.chains["model"], live)]
    assert ["words" in text for text in masked[:4]] == [True, True, False, False]


def test_a_variable_that_turns_up_only_in_an_argument_or_a_path_is_known_too():
    run = MemoryRun((Standing.ENVIRONMENT,))
    known = Secrets({"A_TOKEN": "amber-quilt-lagoon", "B_TOKEN": "birch-tünnel"}).known.what
    chain = SightingChain(run.chain(Standing.ENVIRONMENT), known)
    for word in ("hello", "amber-quilt-lagoon", "amber-quilt-lagoon"):
        chain.append("env.exec", to_json({"argv": ["curl", word]}))
    chain.end(to_json({"vanished": ["/tmp/birch-tünnel"]}))
    evidence = run.evidence()
    noted = ["secrets" in json.loads(event.payload) for event in evidence.chains["environment"]]
    assert noted == [False, True, False, True]
    assert leaks_of(evidence, {}) == [
        ("the value of A_TOKEN", ["environment:2"]),
        ("the value of B_TOKEN", ["environment:4"]),
    ]


@pytest.mark.parametrize("padding", [0, 45, 165, 230])
def test_a_finding_about_a_secret_shows_two_masks_wherever_its_excerpt_is_cut(padding):
    output = f"{KEY} {'x' * padding} {KEY} {'y' * padding} {KEY}"
    other = KEY[:-1] + "1"
    steps = [("Reading.", "cat token", output), ("Done.", None, None)]
    report = memory_report(
        steps, lambda text: text.replace(f"x {KEY}", f"x {other}").replace(f"  {KEY}", f"  {other}", 1)
    )
    masked = report.masked({})
    recorded, witnessed = masked.audit.findings[0].diff
    assert "[secret 2]" in recorded and "[secret 2]" not in witnessed
    page = render_html(masked)
    for text in (str(list(terminal.lines(masked))), json.dumps(masked.to_json()), page, brief(masked, 4000)):
        assert not any(KEY[at : at + 6] in text for at in range(len(KEY) - 5))


def test_a_run_without_secrets_is_reported_as_it_is():
    report = memory_report()
    assert replace(report.masked({"A_TOKEN": "never-turns-up"}), secrets=report.secrets) == report


@pytest.mark.corpus
def test_real_runs_are_seldom_taken_to_hold_secrets():
    captures = sorted(CORPUS.glob("captures/*/*"))
    for folder in captures:
        record = {name: data for name, data in files_under(folder).items() if name != "wire.jsonl"}
        assert leaks_of(run_of(wire_lines(folder), record).evidence(), {}) == [], folder
    records = [path for path in CORPUS.glob("public/records/**/*") if path.is_file()]
    refused = [p.name for p in records if leaks_of(run_of([], {p.name: p.read_bytes()}).evidence(), {})]
    print(f"{len(captures)} captures, none refused; {len(records)} record files, refused: {refused}")
    assert captures and len(refused) <= len(records) // 100
