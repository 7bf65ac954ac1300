"""Which harness a run is of, and what its report must say about how well that one is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from firsthand_reconciler.description.harness import Description, Habits, Knowledge, Rules
from firsthand_reconciler.description.statements import Stated
from firsthand_reconciler.harnesses.registry import harnesses


@dataclass(frozen=True)
class Described:
    """The knowledge that an audit uses, and where it came from."""

    knowledge: Knowledge
    stated: Stated  # of the format that the record has
    plugins: tuple[str, ...]
    rules: Rules | None

    @classmethod
    def of(cls, launched: str, filed_as: str, version: str | None, rules: Rules | None) -> "Described":
        """A run of no known harness is held to the description of the format that it files."""
        used = [harnesses()[name] for name in (launched, filed_as) if name in harnesses()]
        knowledge = Knowledge(
            described=used[0].description if used else Description(),
            rules=rules.habits if rules else Habits(),
            version=version,
            launched=launched in harnesses(),
        )
        writer = harnesses().get(filed_as)
        if writer and not writer.reader:
            writer = harnesses().get(writer.description.record.format)
        stated = writer.description.stated if writer else Stated()
        return cls(knowledge, stated, tuple(sorted({one.plugin for one in used if one.plugin})), rules)

    def remarks(self) -> Iterator[str]:
        """Sentences for the report."""
        described = self.knowledge.described
        if self.knowledge.is_untested and described.program:
            tested = ", ".join(described.program.tested) or "none"
            version = self.knowledge.version or "at an unknown version"
            yield (
                f"{described.title} {version} is untested (tested: {tested}). "
                "What is new in it may show as unexplained."
            )
        for plugin in self.plugins:
            yield f"The description of the harness comes from the plug-in {plugin}."
        if self.rules:
            yield f"The rules in {self.rules.file} were used (SHA-256 {self.rules.sha256})."

    def to_json(self) -> dict[str, Any]:
        knowledge = self.knowledge
        return {
            "harness": knowledge.described.name or None,
            "version": knowledge.version,
            "tested": None if knowledge.is_own_agent else knowledge.is_tested,
            "plugins": list(self.plugins),
            "rules": self.rules and {"file": self.rules.file, "sha256": self.rules.sha256},
        }
