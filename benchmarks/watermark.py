"""The watermark's figures, beside those of the TrajMark paper (arXiv:2609.10416).

    python -m benchmarks.watermark RECORDS [--keys 640]

RECORDS is a folder of at least 50 mini-swe-agent trajectories. Marks are simulated; nothing is executed.
"""

import argparse
import random
import statistics
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from firsthand.marking.sources import read_trajectory
from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.compare import compare
from firsthand_reconciler.watermark.key import MarkKey, Settings
from firsthand_reconciler.watermark.owner import decode
from firsthand_reconciler.watermark.profile import Q12
from firsthand_reconciler.watermark.replay import replay
from firsthand_reconciler.watermark.simulate import simulate

PROTECTED = """\
Protected content is each action's class, read subtype and target file names, and the order of the actions.
An edit counts as one to protected content by that definition, never by whether it was detected. The others
are counted apart. "The ledger's copy" is the marked trajectory before the edit, held in memory."""
BATCH = 50
EDITS = ("insert", "delete", "replace")
STRENGTHS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
PAPER_RECOVERY = {0.2: "96.3-100%", 0.5: "at least 76.5%"}


class Rates:
    def __init__(self):
        self.hits, self.trials = Counter(), Counter()

    def count(self, name, hit):
        self.hits[name] += bool(hit)
        self.trials[name] += 1

    def __getitem__(self, name):
        hits, trials = self.hits[name], self.trials[name]
        return f"{hits / trials:.2%} ({hits}/{trials})" if trials else "no trials"


def show(label, ours, paper=""):
    print(f"  {label:<52}{ours:<28}{paper}")


def heading(title):
    print(f"\n{title:<54}{'here':<28}paper")


def attribute(key, settings, batch):
    return decode(key, settings, [[action.canonical for action in trajectory] for trajectory in batch])


def is_exact(result, settings):
    return result.decision == "accept" and result.decoded == settings.owner


def edited(actions, edit, position, new):
    return [
        *actions[:position],
        *([] if edit == "delete" else [new]),
        *actions[position + (edit != "insert") :],
    ]


def corrupted(actions, edit, strength, pool, rng):
    for position in sorted(rng.sample(range(len(actions)), round(strength * len(actions))), reverse=True):
        actions = edited(actions, edit, position, rng.choice(pool))
    return actions


def owner_layer(corpus, keys, rng):
    rates, slots, bounds = Rates(), [], defaultdict(float)
    for number, key in enumerate(keys):
        owner = number % 64
        settings, natural = Settings(owner), rng.sample(corpus, BATCH)
        batch = [simulate(key, settings, actions) for actions in natural]
        result = attribute(key, settings, batch)
        slots.append(result.slots)
        rates.count("exact", is_exact(result, settings))
        rates.count("wrong", result.decoded not in (None, owner))
        rates.count("alarm", any(replay(key, actions) for actions in batch))
        rates.count(
            "other",
            attribute(key, Settings((owner + rng.randrange(1, 64)) % 64), batch).decision == "reject",
        )
        for name, trials in (("wrong key", [batch] * 10), ("unmarked", [natural])):
            for suspect in trials:
                result = attribute(
                    MarkKey(rng.randbytes(32)) if name == "wrong key" else key, settings, suspect
                )
                rates.count(name, result.decision == "accept")
                rates.count(f"{name} named", result.decision == "reject")
                bounds[name] += result.false_accept_bound / len(trials) / len(keys)
        pool = [action for actions in natural for action in actions]
        for edit in EDITS:
            for strength in STRENGTHS:
                damaged = [corrupted(actions, edit, strength, pool, rng) for actions in batch]
                rates.count((edit, strength), is_exact(attribute(key, settings, damaged), settings))
    heading(f"Batches of {BATCH}: {len(keys)} keys, all 64 owners in turn")
    show("exact owner accepted", rates["exact"], "100% (27/27)")
    show("wrong owner decoded", rates["wrong"], "0%")
    show("any alarm", rates["alarm"])
    show("another claimed owner rejected", rates["other"])
    show("equations in a batch: least, median", f"{min(slots)}, {statistics.median(slots):.0f}")
    for name in ("wrong key", "unmarked"):
        show(f"{name} accepted", rates[name])
        show("  mean of the stated bounds", f"{bounds[name]:.3%}")
        show("  another owner named", rates[f"{name} named"])
    heading("Exact owner accepted after random corruption")
    for strength in STRENGTHS:
        for edit in EDITS:
            show(f"{strength:.0%} {edit}", rates[edit, strength], PAPER_RECOVERY.get(strength, ""))


def protected(actions):
    return [action.seal or action.canonical.token() for action in actions]


def single_site_edits(actions, pool, rng):
    """Every position, with each kind of edit. A seal is also turned into each of the other subtypes."""
    for position in range(len(actions) + 1):
        yield "insert", edited(actions, "insert", position, rng.choice(pool))
    for position, action in enumerate(actions):
        what = "seal " if action.seal else ""
        yield f"{what}delete", edited(actions, "delete", position, None)
        yield f"{what}replace", edited(actions, "replace", position, rng.choice(pool))
        for subtype in Q12 if action.seal else ():
            forged = Action(replace(action.seal, subtype=subtype).command, "success")
            yield "seal subtype", edited(actions, "replace", position, forged)


def random_edit(actions, pool, rng):
    """One edit that leaves the seals alone, and its position."""
    edit = rng.choice((*EDITS, "reword"))
    position = rng.choice([i for i, action in enumerate(actions) if edit == "insert" or not action.seal])
    text, new = actions[position].text, rng.choice(pool)
    if edit == "reword":
        at = rng.randrange(len(text) + 1)
        new = replace(actions[position], text=text[:at] + "1" + text[at + 1 :])
    return edit, position, edited(actions, edit, position, new)


def is_pinpointed(alarms, actions, changed, edit, position):
    """Among equal neighbours, an insertion or deletion of any one of them is the same edit."""
    if len(alarms) != 1 or alarms[0].first != alarms[0].last:
        return False
    found = alarms[0].first - 1
    longer, shorter = (changed, actions) if edit == "insert" else (actions, changed)
    return found == position or (
        edit in ("insert", "delete") and edited(longer, "delete", found, None) == shorter
    )


def integrity_layer(corpus, keys, rng):
    rates, widths = Rates(), []
    pool = [action for actions in corpus for action in actions]
    for key in keys:
        for natural in rng.sample(corpus, BATCH):
            actions = simulate(key, Settings(rng.randrange(64)), natural)
            before = protected(actions)
            for edit, changed in single_site_edits(actions, pool, rng):
                if protected(changed) != before:
                    detected = replay(key, changed)
                    rates.count(edit, detected)
                    rates.count("all", detected)
            for _ in range(50):
                edit, position, changed = random_edit(actions, pool, rng)
                if changed == actions:
                    continue
                alarms, exact = (
                    replay(key, changed),
                    is_pinpointed(compare(changed, actions), actions, changed, edit, position),
                )
                if protected(changed) == before:
                    rates.count("unprotected", alarms)
                    rates.count("unprotected, ledger", exact)
                    continue
                covering = [a.last - a.first + 1 for a in alarms if a.first <= position + 1 <= a.last]
                widths += [min(covering)] if covering else []
                rates.count("located", covering)
                rates.count("ledger", exact)
    heading("Exhaustive single-site edits detected")
    for edit in (*EDITS, "seal delete", "seal replace", "seal subtype", "all"):
        show(edit, rates[edit], "95.5-100%" if edit == "all" else "")
    heading("Random single edits to protected content")
    show("inside a reported region", rates["located"], "95.8%")
    show(
        "narrowest such region: median, mean actions",
        f"{statistics.median(widths):.0f}, {statistics.mean(widths):.1f}",
        "15, 19.8",
    )
    show("exact action, given the ledger's copy", rates["ledger"])
    heading("Random single edits to other content")
    show("detected by the seals", rates["unprotected"], "not by design")
    show("exact action, given the ledger's copy", rates["unprotected, ledger"])


def overhead(corpus, key):
    heading("Added actions")
    natural = sum(map(len, corpus))
    for layers, paper in (("both", "22.1% (6.98 a run)"), ("owner", "0%")):
        added = sum(len(simulate(key, Settings(0, layers=layers), actions)) for actions in corpus) - natural
        show(f"layers: {layers}", f"{added / natural:.1%} ({added / len(corpus):.2f} a run)", paper)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("--keys", type=int, default=640)
    options, rng = parser.parse_args(), random.Random(0)
    corpus = [read_trajectory(path).actions for path in sorted(options.records.glob("*.traj.json"))]
    if len(corpus) < BATCH:
        parser.error(f"{options.records} holds {len(corpus)} trajectories, and a batch takes {BATCH}")
    keys = [MarkKey(rng.randbytes(32)) for _ in range(options.keys)]
    print(f"{len(corpus)} trajectories, {sum(map(len, corpus))} actions\n\n{PROTECTED}")
    owner_layer(corpus, keys, rng)
    integrity_layer(corpus, keys[::64], rng)
    overhead(corpus, keys[0])
    print(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
