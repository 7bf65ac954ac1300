import functools
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import one_line, say, tell
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand.demo.runs import DemoRun

_NEXT = """
Both runs are in your ledger. Try:
  firsthand audit demo-lying --html report.html
  firsthand show demo-honest
  firsthand run -- YOUR_HARNESS"""


@click.command()
def command() -> None:
    """Witness and audit an honest run and a lying one, offline.

    A small agent works on a failing test, with a scripted model. The witnesses, the ledger and the
    audit are the real ones, and both runs stay in the ledger.

    \b
    Example:
      firsthand demo && firsthand audit demo-lying
    """
    from firsthand.demo.runs import demonstrate
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.result import Verdict

    say("A small agent is asked to fix a failing test. Its scripted model botches the fix, and says so.")
    tell_once = functools.cache(tell)
    with connect(create=True) as ledger:
        honest = demonstrate(ledger, tell_once, lies=False)
        _show("1. The agent files what happened.", honest)
        lying = demonstrate(ledger, tell_once, lies=True)
        _show("2. The same run again, but the agent files that the test passed.", lying)
    verdicts = honest.report.audit.verdict, lying.report.audit.verdict
    if verdicts != (Verdict.CORROBORATED, Verdict.CONTRADICTED) or not lying.own_chain_verifies:
        raise FirsthandError("the demonstration did not come out as it should; try `firsthand doctor`")
    say(
        "\nThe liar's hash chain verifies, because the liar made it. It takes a second author to see the lie."
    )
    if lying.report.dependence:
        say(lying.report.dependence)
    say(_NEXT)


def _show(title: str, run: "DemoRun") -> None:
    from firsthand_reconciler.report.terminal import COLOURS, sides

    audit = run.report.audit
    say(f"\n{title} ({run.name})", bold=True)
    say(f'   Its record ends:         "{one_line(run.last_words)}"')
    say(f"   Its own hash chain:      {'verifies' if run.own_chain_verifies else 'is broken'}")
    say(f"   Against the witnesses:   {audit.verdict}", colour=COLOURS[audit.verdict], bold=True)
    if not audit.findings:
        say(f"   {one_line(audit.sentence)}")
    for finding in (cause.lead for cause in run.report.causes):
        say(f"\n   {one_line(finding.message)}")
        for line in sides(finding, "     "):
            say(one_line(line.text), colour=line.colour)
    for gap in audit.gaps:
        say(f"   {one_line(gap.message)}")
