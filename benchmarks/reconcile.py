"""How long a run takes to reconcile, against its traffic. The runs are generated."""

import json
import time

import click

from firsthand_proto.events import Standing
from firsthand_proto.payloads import BodyWriter
from firsthand_proto.verify import Verification
from firsthand_reconciler.reconcile import reconcile
from support.agents import FORMATS, atif, exchange, mini, model, ran, result, shell, system, user
from support.audits import as_files
from support.captures import append_lines
from support.chains import MemoryRun


def _conversation(turns):
    talk = [system(), user()]
    for turn in range(turns):
        output = "".join(f"src/module_{turn}.py:{line}: a line that matched\n" for line in range(25))
        talk += [model(f"Step {turn}: looking further.", shell(f"c{turn}", f"grep -rn name_{turn} src"))]
        talk += [result(f"c{turn}", ran(0, output))]
    return talk


def _run(talk, form):
    """Each request repeats the conversation, and the record is copied after every turn."""
    run, sizes = MemoryRun(), []

    def lines():
        for index in range(2, len(talk), 2):
            line = exchange(talk[:index], talk[index])
            sizes.append(len(line["request_body"]) + len(line["response_body"]))
            yield line

    append_lines(run.chain(Standing.MODEL), lines())
    bodies = BodyWriter(run.chain(Standing.HARNESS))
    for end in range(4, len(talk) + 1, 2):
        record = form(talk[:end])
        files = {"record.json": json.dumps(record).encode()} if form in (mini, atif) else as_files(record)
        for path, data in files.items():
            bodies.append("record.file", {"v": 1, "path": path}, data)
    return run.evidence(), sum(sizes)


@click.command()
@click.option("--turns", "lengths", multiple=True, type=int, default=(125, 250, 500, 1000), show_default=True)
@click.option("--harness", "harnesses", multiple=True, default=("mini-swe-agent", "codex"), show_default=True)
def main(lengths, harnesses):
    """Time `reconcile`, from packed events to verdict. Fetching and verifying the events is not included."""
    click.echo(f"{'record':16}{'turns':>7}{'traffic MB':>12}{'CPU s':>8}{'wall s':>8}{'CPU ms/MB':>11}")
    for harness in harnesses:
        for turns in lengths:
            evidence, size = _run(_conversation(turns), FORMATS[harness])
            cpu, wall = time.process_time(), time.perf_counter()
            audit = reconcile(evidence, Verification())
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            if audit.verdict != "corroborated":
                raise click.ClickException(audit.sentence)
            click.echo(
                f"{harness:16}{turns:7}{size / 1e6:12.1f}{cpu:8.2f}{wall:8.2f}{cpu * 1e9 / size:11.1f}"
            )


main()
