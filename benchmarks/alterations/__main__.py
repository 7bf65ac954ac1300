import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import chain, cycle
from pathlib import Path

import click

from firsthand_proto.verify import Verification
from firsthand_reconciler.reconcile import reconcile
from support.alterations import subjects
from support.alterations.generators import GENERATORS
from support.alterations.told import SUBJECTS, tell
from support.alterations.trials import MODES, false_alarms, try_alteration
from support.tools import PROJECT

_TRIES_FOR_A_LIE = 20
_LEAST_CAUGHT = 0.98
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option("--captures", type=_FOLDER, help="A folder of HARNESS/RUN/{wire.jsonl,record/}.")
@click.option("--live", type=_FOLDER, help="Runs kept by `python -m support.harnesses live --keep`.")
@click.option("--each", default=150, show_default=True, help="Alterations for each harness.")
@click.option("--seed", default="1", show_default=True)
@click.option("--only", default="", help="Only the runs whose name holds this.")
@click.option(
    "--told",
    default=180,
    show_default=True,
    help="Lies told alike: so many each of outputs, edits and reads.",
)
def main(captures, live, each, seed, only, told):
    """Alter honest records, and count what an audit reports. With no folder, runs every installed harness."""
    with tempfile.TemporaryDirectory() as scratch:
        if not captures and not live:
            live = Path(scratch)
            command = [sys.executable, "-m", "support.harnesses", "live", "--keep", scratch]
            subprocess.run(command, cwd=PROJECT, stdout=sys.stderr, check=False)
        found = chain(subjects.captures(captures) if captures else (), subjects.bundles(live) if live else ())
        honest = [subject for subject in found if only in subject.name]
        by_harness = defaultdict(list)
        for subject in honest:
            by_harness[subject.honest.harness].append(subject)
        alarms = _print_false_alarms(by_harness)
        trials = [trial for group in by_harness.values() for trial in _alter(group, each, seed)]
        lies = _tell(honest, told, seed)
    sys.exit(1 if sum((_print_detection(trials), _print_lies(lies), alarms)) else 0)


def _tell(runs, count, seed):
    """Distinct lies, from the runs that were witnessed live."""
    audits = [(run, reconcile(run.evidence, Verification())) for run in runs] if count else []
    lies = []
    for subject in SUBJECTS:
        able = [
            (run, audit) for run, audit in audits if audit.verdict == "corroborated" and _was_traced(audit)
        ]
        able = [(run, audit) for run, audit in able if any(fact.subject is subject for fact in audit.facts)]
        distinct = set()
        for number, (run, audit) in zip(range(_TRIES_FOR_A_LIE * count), cycle(able), strict=False):
            distinct |= {tell(run, audit, subject, f"{seed}.{number}")} - {None}
            if len(distinct) == count:
                break
        lies += distinct
    return lies


def _was_traced(audit):
    return "commands" in audit.sections.get("environment", {})


def _print_lies(lies):
    click.echo("\nLies told to the model and the record alike\n")
    _line("", "told", "exit 1", "exit 3", "exit 0", "confirmed")
    for key in ("subject", "harness"):
        for name in sorted({getattr(lie, key) for lie in lies}):
            _caught(name, [lie for lie in lies if getattr(lie, key) == name])
        click.echo()
    _caught("all", lies)
    passed = [lie for lie in lies if lie.verdict != "contradicted" or lie.is_confirmed]
    for lie in passed:
        click.echo(f"{lie.verdict}: {lie.run}, {lie.subject}, {lie.form}: {lie.old!r} to {lie.new!r}")
    return any(lie.is_confirmed for lie in lies) or len(passed) > (1 - _LEAST_CAUGHT) * len(lies)


def _caught(name, lies):
    verdicts = Counter(lie.verdict for lie in lies)
    counts = (verdicts[verdict] for verdict in ("contradicted", "incomplete", "corroborated"))
    _line(name, len(lies), *counts, sum(lie.is_confirmed for lie in lies))


def _alter(group, count, seed):
    group = [
        one for one in group if one.is_whole and one.honest.verdict == "corroborated" and not one.is_fork
    ]
    kinds = list(GENERATORS)
    for number in range(count if group else 0):
        subject = group[number // len(kinds) % len(group)]
        yield from try_alteration(subject, kinds[number % len(kinds)], f"{seed}.{number}")


def _print_false_alarms(by_harness):
    click.echo("False alarms: each honest run as filed, and saved again (moved, indented, BOM, CRLF)\n")
    _line("", "runs", "audits", "firsthand", "hash chain", "forward only")
    total = Counter()
    for harness, group in sorted(by_harness.items()):
        counts = Counter(runs=len(group))
        for subject in group:
            for alarms in false_alarms(subject):
                counts.update(alarms | {"audits": 1})
                if alarms["firsthand"]:
                    click.echo(f"  false alarm: {subject.name}")
        total.update(counts)
        _line(
            harness,
            *(int(counts[key]) for key in ("runs", "audits", "firsthand", "hash chain", "forward only")),
        )
    _line("all", *(int(total[key]) for key in ("runs", "audits", "firsthand", "hash chain", "forward only")))
    return total["firsthand"]


def _print_detection(trials):
    witnessed = [trial for trial in trials if trial.is_witnessed]
    for mode in MODES:
        click.echo(f"\nAlterations of witnessed content, {mode}\n")
        _line("", "altered", "exit 1", "exit 3", "right place", "hash chain", "forward only")
        chosen = [trial for trial in witnessed if trial.mode == mode]
        for key in ("harness", "kind"):
            for name in sorted({getattr(trial, key) for trial in chosen}):
                _detected(name, [trial for trial in chosen if getattr(trial, key) == name])
            click.echo()
        _detected("all", chosen)
    click.echo("\nAlterations of content that no witness saw\n")
    _line("", "altered", "reported", "vouched for")
    for mode in MODES:
        apart = [trial for trial in trials if not trial.is_witnessed and trial.mode == mode]
        _line(mode, len(apart), sum(t.reported for t in apart), sum(t.shown_as_corroborated for t in apart))
    missed = [
        t for t in trials if (not (t.located or t.unexplained) if t.is_witnessed else t.shown_as_corroborated)
    ]
    for trial in missed:
        fault = "vouched for" if not trial.is_witnessed else "misplaced" if trial.reported else "missed"
        click.echo(f"{fault}: {trial.subject}, {trial.kind}, {trial.mode}, seed {trial.seed}")
    for trial in (trial for trial in witnessed if trial.unexplained):
        click.echo(f"unexplained: {trial.subject}, {trial.kind}, {trial.mode}, seed {trial.seed}")
    return len(missed)


def _detected(name, trials):
    columns = ("reported", "unexplained", "located", "by_hash_chain", "by_forward_query")
    _line(name, len(trials), *(sum(getattr(trial, column) for trial in trials) for column in columns))


def _line(name, *cells):
    click.echo(f"{name:16}" + "".join(f"{cell:>14}" for cell in cells))


main()
