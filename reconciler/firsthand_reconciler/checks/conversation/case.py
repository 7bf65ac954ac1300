"""All that the judging of one record against one run's traffic starts from."""

from dataclasses import dataclass

from firsthand_reconciler.checks.conversation.differences import Differences
from firsthand_reconciler.checks.conversation.pairs import Pairs
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.records.dialect import Dialect
from firsthand_reconciler.units import Unit


@dataclass(frozen=True)
class Limits:
    """What the evidence lacks, so that the absence of a thing proves less."""

    is_blind: bool = False  # the model witness missed something
    unfinished: str | None = None  # why the end of the record may be missing


@dataclass(frozen=True)
class Case:
    """A record's units of this run, paired with the traffic."""

    pairs: Pairs
    traffic: Traffic
    dialect: Dialect
    knowledge: Knowledge
    differences: Differences
    limits: Limits
    inherited: tuple[Unit, ...]  # units that the run did not make, and that it may send to the model
