"""Published trajectories depend on these. If one fails, the change needs a new profile, not new vectors."""

import hashlib
import hmac
import json
from pathlib import Path

from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.carriers import canonical
from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.owner import carrier_subtype, is_selected, row
from firsthand_reconciler.watermark.profile import Q6
from firsthand_reconciler.watermark.simulate import simulate

VECTORS = json.loads(Path(__file__).with_name("trajmark-1.json").read_text())
KEY = MarkKey(bytes.fromhex(VECTORS["key"]))
SETTINGS = Settings(VECTORS["owner"])


def test_tokens():
    assert {text: canonical(text).token().hex() for text in VECTORS["tokens"]} == VECTORS["tokens"]


def test_owner_slots():
    assert KEY.id == VECTORS["key_id"]
    for name, slot in VECTORS["slots"].items():
        subtypes = [carrier_subtype(KEY, SETTINGS, name, family) for family in Q6]
        assert [is_selected(KEY, name), row(KEY, name, 6), row(KEY, name, 16), *subtypes] == slot


def test_trajectories():
    for vector in VECTORS["trajectories"]:
        marked = simulate(KEY, SETTINGS, map(Action, vector["proposed"]))
        assert [action.text for action in marked] == vector["marked"]


def test_the_seal_of_an_empty_trajectory_follows_from_the_documented_layout():
    def field(letter, data):
        return letter + len(data).to_bytes(4, "big") + data

    nothing = field(b"b", hashlib.sha256().digest())
    start = field(b"s", b"trajmark/1") + field(b"s", b"terminal") + field(b"i", (1).to_bytes(8, "big"))
    digest = hmac.digest(KEY.secret, start + field(b"s", b"genesis") + nothing + nothing, "sha256")
    assert VECTORS["trajectories"][0]["marked"][0].endswith(f" terminal 1 {digest[:8].hex()}")
