"""What a method gets to see of a scene: an archive file, and the events of a registry. Never the labels."""

import json
import random

from firsthand.origin.recorder import Lineage
from firsthand_proto.events import Event
from firsthand_reconciler.origin.commitments import VERSION, Testimony, version_payload
from support.lineages.programs import FUNCTION


def write_archive(scene, path, *, without=None, dates=None, links=True):
    lines = []
    for made in scene.versions:
        line = {"agent": made.agent, "version": made.number, "code": made.program.code}
        line["created"] = (dates or {}).get(made, made.created)
        if scene.linked and links:
            line["parent"] = made.parent.number if made.parent else None
        if made.agent != without:
            lines.append(json.dumps(line) + "\n")
    random.Random(0).shuffle(lines)
    path.write_text("".join(lines))
    return str(path)


def record(scene, lineage, *, dates=None, claims=None):
    """Replays a scene as its registry saw it. `claims` replaces what some versions say they took."""
    for made in scene.versions:
        parent = made.parent.number if made.parent else None
        created = (dates or {}).get(made, made.created)
        lineage.version(made.agent, made.number, made.program.code, parent=parent, created=created)
        # Publishing everything gives no hint of what was adopted.
        lineage.publication(made.agent, made.number)
        if source := (claims or {}).get(made, made.source):
            taken = (source.agent, source.number)
            lineage.adoption(made.agent, made.number, source=taken, function=made.function or FUNCTION)


class _Chain:
    """Keeps events in memory, in the order in which one chain would hold them."""

    def __init__(self):
        self.events = []

    def emit(self, kind, payload):
        seq, body = len(self.events) + 1, json.dumps(payload).encode()
        self.events.append(Event("00" * 32, "harness", seq, kind, seq, b"", b"", body, b"", b"", b"", seq))

    def flush(self):
        """Nothing is buffered."""


def imported(archived):
    """What `firsthand origin import` commits to."""
    chain, heard = _Chain(), Testimony()
    for version in archived:
        chain.emit(VERSION, version_payload(version, dated=True, with_code=False, imported=True))
    heard.read(chain.events)
    return heard


def testimony(scene, **lies):
    """The ledger holds digests only, so that withheld code is really gone."""
    chain, heard = _Chain(), Testimony()
    record(scene, Lineage(chain, keep_code=False), **lies)
    heard.read(chain.events)
    return heard
