"""A shared ledger with two teams, writers that have no team, and a gateway that serves them all."""

import json
import os
from collections import defaultdict
from contextlib import contextmanager

from firsthand.auditing.evidence.exporting import exportable_trust
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_proto.events import VERDICT, Standing
from firsthand_proto.payloads import to_json
from firsthand_proto.statements import Manifest, Signed
from firsthand_proto.text import now_us
from firsthand_proto.v1.index_pb2 import Entry
from firsthand_proto.v1.ledger_pb2 import OpenRunRequest
from support.chains import MemoryChain
from support.ledgers import Served, append_request, run_firsthand

TEAMS = {"red": "red", "blue": "blue", "plain": None}
HOST = (Standing.MODEL, Standing.HARNESS, Standing.ENVIRONMENT)
KINDS = {Standing.MODEL: "model.note", Standing.HARNESS: "note", Standing.ENVIRONMENT: "env.note"}


def private(side):
    """A word that is in every name, label, payload, verdict and hold of that side's runs, and nowhere else."""
    return f"{side}private"


def entry(run, word):
    """For the index, with that word in each part."""
    rows = json.dumps([dict.fromkeys(("command", "path", "model"), word)])
    parts = dict.fromkeys(("commands", "files", "model_calls"), rows)
    return Entry(run=run, format=1, tokens=[7], summary=json.dumps({"task": word}), **parts)


class Teams(Served):
    """Each side has the homes SIDE-host, SIDE-agent and SIDE-auditor, and the non-signing writer SIDE-thin.

    The auditor of the side `plain` has no team, and so reads everything.
    """

    def __init__(self, cluster, folder):
        super().__init__(cluster, folder / "operator")
        self.folder, self.writers, self.runs = folder, {}, defaultdict(dict)
        for side, team in TEAMS.items():
            for standing in HOST:
                self.add(f"{side}-{standing}", standing, f"{side}-host", team=team)
            self.add(f"{side}-agent", Standing.HARNESS, team=team)
            self.add(f"{side}-thin", Standing.HARNESS, team=team, signs=False)
            self.add(f"{side}-auditor", Standing.AUDITOR, team=team, may_erase=True)
        self.add("gateway", Standing.MODEL)
        self.start("--seal-interval", 3600)
        with connect(self.address, Home(self.home)) as ledger:
            trust = exportable_trust(ledger, TrustStore(home=ledger.home), from_ledger=False)
        self.trust = folder / "trust.json"
        self.trust.write_bytes(trust.encode())

    def add(self, name, standing, home=None, **options):
        self.writers[name] = self.enrol(
            name, standing, self.folder / (home or name) / "credentials", **options
        )

    def credential(self, name):
        return self.writers[name]

    def ledger(self, home):
        return connect(self.address, Home(self.folder / home))

    def environment(self, home):
        chosen = {"HOME": self.folder / home, "SERVER": self.address, "TRUST": self.trust}
        return {f"FIRSTHAND_{name}": str(value) for name, value in chosen.items()}

    def cli(self, home, *arguments, **options):
        return run_firsthand(*arguments, env={**os.environ, **self.environment(home)}, **options)

    def play(self, side, name, *, close=True):
        """A run of the side's host, with one event and an end in each chain."""
        facts = {"name": f"{private(side)}-{name}", "labels": {"about": private(side)}}
        chains = self._open([f"{side}-{standing}" for standing in HOST], facts)
        return self._write(side, name, chains, close)

    def play_at_the_gateway(self, side):
        facts = {"name": f"{private(side)}-served", "witnesses": {"agent": f"{side}-agent"}}
        chains = self._open(["gateway"], facts, self.credential(f"{side}-agent").token)
        return self._write(side, "served", chains, close=True)

    def fill(self):
        """Gives each side a run in every state that a table keeps."""
        for side in TEAMS:
            self.play(side, "open", close=False)
            self.play_at_the_gateway(side)
            erased, judged = self.play(side, "erased"), self.play(side, "judged")
            verdict = {"verdict": "contradicted", "findings": [{"kind": "altered", "summary": private(side)}]}
            with self.ledger(f"{side}-auditor") as ledger:
                ledger.annotate(judged, VERDICT, to_json(verdict))
                ledger.hold(judged, private(side))
                ledger.erase(erased, private(side))
            self.call("StoreEntry", entry(judged, private(side)), f"{side}-auditor")
        return self

    def opening(self, names, facts, agent_token=""):
        members = tuple(self.credential(name).member for name in names)
        opener = self.credential(names[0])
        manifest = Manifest(opener.ledger, os.urandom(16), now_us(), opener.name, members, **facts)
        return OpenRunRequest(
            signed_manifest=Signed.by(opener.key, manifest).encode(), agent_token=agent_token
        )

    @contextmanager
    def altered(self, change, undo, parameters):
        """As the operator can, behind the server's back."""
        self.sql(change, parameters)
        try:
            yield
        finally:
            self.sql(undo, parameters)

    def _open(self, names, facts, agent_token=""):
        run = self.call("OpenRun", self.opening(names, facts, agent_token), names[0]).id
        return [MemoryChain(run, name, self.credential(name).key) for name in names]

    def _write(self, side, name, chains, close):
        for chain in chains:
            chain.append(KINDS[self.credential(chain.writer).standing], private(side).encode())
            chain.end()
            self.call("Append", [append_request(chain.events)], chain.writer)
        if close:
            self.close_by_hand(*chains)
        self.runs[side][name] = chains[0].run
        return chains[0].run
