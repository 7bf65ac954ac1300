"""What is concluded about one row of the timeline."""

from dataclasses import dataclass, field

from firsthand_reconciler.result import Finding, Gap, Listed, Status
from firsthand_reconciler.units import EventRef, Rule

_FROM_BEST_TO_WORST = (Status.CORROBORATED, Status.EXCUSED, Status.UNWITNESSED, Status.CONTRADICTED)


@dataclass
class Judgement:
    """A row's status, and the reasons for it."""

    status: Status
    rules: list[Rule] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    listed: list[Listed] = field(default_factory=list)

    @classmethod
    def by(cls, rule: Rule | None) -> "Judgement":
        """Corroborated, but for what `rule` explains."""
        if rule is None:
            return cls(Status.CORROBORATED)
        return cls(Status.UNWITNESSED if rule.unwitnessed else Status.EXCUSED, [rule])

    @classmethod
    def listing(cls, rule: Rule, text: str, event: EventRef) -> "Judgement":
        """Explained by `rule`, with the text that the record does not show."""
        judgement = cls.by(rule)
        judgement.listed.append(Listed(rule, text, event))
        return judgement

    @classmethod
    def undecided(cls, gap: Gap) -> "Judgement":
        """Neither confirmed nor accused."""
        return cls(Status.UNWITNESSED, gaps=[gap])

    @classmethod
    def against(cls, finding: Finding) -> "Judgement":
        """Contradicted."""
        return cls(Status.CONTRADICTED, findings=[finding])

    def add(self, other: "Judgement") -> None:
        """Takes in a second judgement of the same row. The worse status holds."""
        self.status = max(self.status, other.status, key=_FROM_BEST_TO_WORST.index)
        self.rules += [rule for rule in other.rules if rule not in self.rules]
        self.findings += [finding for finding in other.findings if finding not in self.findings]
        self.gaps += other.gaps
        self.listed += [each for each in other.listed if each not in self.listed]
