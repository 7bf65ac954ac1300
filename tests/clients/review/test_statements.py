"""Envelopes, the adding up of statements, and what is shown of a review."""

import base64
import json
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from firsthand.review.ranges import Range
from firsthand_proto.errors import FormatError
from firsthand_proto.keys import SigningKey
from firsthand_reconciler.result import Verdict
from firsthand_reconciler.review import statement
from firsthand_reconciler.review.believing import Claim
from firsthand_reconciler.review.covering import Coverage
from firsthand_reconciler.review.dsse import Envelope, seal
from firsthand_reconciler.review.review import Review, ReviewedFile, ReviewedRun
from firsthand_reconciler.review.showing import as_markdown
from firsthand_reconciler.review.statement import FileChange, Hunk, Lines, Version
from support.audited import HOSTILE
from support.repositories import Project

KEY = SigningKey(bytes(32))
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("sig"), inner),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.binary())
def test_an_envelope_holds_in_either_alphabet_and_for_its_own_payload_only(payload):
    fields = json.loads(seal(payload, KEY))

    def holds(**changed):
        return Envelope.decode(json.dumps(fields | changed).encode()).is_signed_by(KEY.public)

    assert holds() and holds(payload=base64.urlsafe_b64encode(payload).decode().rstrip("="))
    assert not holds(payload=base64.b64encode(payload + b" ").decode())
    assert not holds(payloadType="application/json") and not holds(signatures=[])


@settings(max_examples=60)
@given(JSON, JSON)
def test_what_is_no_statement_is_refused_as_such(one, other):
    body = {"_type": statement.STATEMENT_TYPE, "predicateType": statement.PREDICATE_TYPE}
    for line in (
        json.dumps({"payloadType": one, "payload": other, "signatures": one}).encode(),
        seal(json.dumps(body | {"subject": one, "predicate": other}).encode(), KEY),
    ):
        with pytest.raises(FormatError):
            Claim.read(line)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=6),
    st.data(),
)
def test_statements_about_each_commit_add_up_and_none_may_be_missing(edits, data):
    writers, claims = [None] * 5, []
    for number, (place, removed, added) in enumerate(edits):
        place = min(place, len(writers))
        removed = min(removed, len(writers) - place)
        writers[place : place + removed] = [str(number)] * added
        versions = (Version("f", "100644", str(each)) for each in (number, number + 1))
        hunks, lines = (
            (Hunk(place + 1, removed, place + 1, added),),
            (Lines(place + 1, place + added, str(number)),),
        )
        change = FileChange(*versions, hunks, lines=lines)
        claims.append(Claim(None, SimpleNamespace(files=[change], time_us=data.draw(st.integers()), base="")))
    whole = FileChange(claims[0].predicate.files[0].before, claims[-1].predicate.files[0].after)
    account = Coverage(claims, lambda claim: True, lambda base: False).account(whole)
    assert account.writers == {line: run for line, run in enumerate(writers, 1) if run}
    withheld = data.draw(st.sampled_from(claims))
    assert Coverage(claims, lambda claim: claim is not withheld, lambda base: False).account(whole) is None


def test_no_attribute_or_setting_hides_a_ranges_lines(tmp_path):
    project = Project.start(tmp_path, {"a": "1\n2\n3\n4\n", "b": "same\n" * 9, "c": "x\n"})
    project.write({"a": "0\n1\n2\nthree\n4", ".gitattributes": "* -diff\n"})
    project.shell("git config diff.context 9; git config diff.external false; git config diff.renames false")
    project.shell("git mv b d; chmod +x c; git add -A; git commit -qm change")
    changes = Range.named("HEAD^", tmp_path).changes
    assert {each.after.path: each.added_lines for each in changes} == {
        ".gitattributes": [1],
        "a": [1, 4],
        "c": [],
        "d": [],
    }


def rendered(name):
    """The tags and the text of a review that has this name wherever one can be."""
    run = ReviewedRun("a" * 64, Verdict.INCOMPLETE, name, name, name, name)
    files = (ReviewedFile(name, {1: None, 2: run.run}), ReviewedFile(name, {}, is_covered=False))
    review = Review(
        base="", head="", files=files, runs=(run,), signers=(name,), remarks=(name,), tampering=(name,)
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(MarkdownIt().enable(["table", "strikethrough"]).render("\n".join(as_markdown(review))))
    return tags, texts


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([*"`|\\*_~[]()<>!&#\n a", "</code>", "__", "](x)", "&lt;", HOSTILE]), min_size=1)
)
def test_a_name_stays_text_in_markdown(pieces):
    name = "".join(pieces)
    tags, texts = rendered(name)
    assert tags == rendered("plain")[0]
    assert not name.isprintable() or name in texts
