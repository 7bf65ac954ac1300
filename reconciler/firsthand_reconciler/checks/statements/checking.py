"""The check of a record's statements, as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from firsthand_reconciler.checks.conversation.naming import request_event
from firsthand_reconciler.checks.statements import tokens, tools
from firsthand_reconciler.checks.statements.finding import Side, Statement, Statements
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.description.statements import Stated
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.facts import Unchecked
from firsthand_reconciler.result import Check, Finding, Gap, Lie, unexplained
from firsthand_reconciler.wire.accounting import read_definitions
from firsthand_reconciler.wire.types import Exchange

_NO_COUNTS = Unchecked("The record's token counts", "The provider gave none to compare them with.")
_NO_TOOLS = Unchecked("The record's tool definitions", "No request offered tools through the API.")


@dataclass
class StatementCheck:
    """One finding stands for all the places that state the same false thing."""

    statements: Statements
    knowledge: Knowledge
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)

    def run(self, stated: Stated) -> None:
        """`stated` says where the record's format has them."""
        self._check_models(stated)
        self._check_counts(stated.input, "input tokens", tokens.INPUT)
        self._check_counts(stated.output, "output tokens", tokens.OUTPUT)
        self._check_counts(stated.cached, "cached tokens", tokens.CACHED)
        self._check_counts(stated.total, "tokens in all", tokens.TOTAL)
        self._check_sums(stated.input_sum, "input tokens", tokens.INPUT)
        self._check_sums(stated.output_sum, "output tokens", tokens.OUTPUT)
        self._check_tools((*stated.tools, *stated.all_tools))
        self._check_no_tool_is_left_out(stated.all_tools)

    def _check_models(self, stated: Stated) -> None:
        for statement in self.statements.at(stated.model, Side.BEFORE_A_REPLY):
            if models := _other_models(statement):
                self._contradict(statement, "names another model than the wire", str(statement.value), models)
        for statement in self.statements.at(stated.model_label, Side.BEFORE_A_REPLY):
            models = _other_models(statement)
            aliases = [alias.model for alias in self.knowledge.rules.alias if alias.label == statement.value]
            if models and not set(aliases) & set(models):
                message = f"The record calls the model {statement.value}, and the wire calls it {models[-1]}."
                lines = toml_lines("alias", label=str(statement.value), model=models[-1])
                self.gaps.append(unexplained(message, request_event(statement.exchanges[-1]), lines))

    def _check_counts(
        self, paths: Sequence[str], noun: str, conventions: Sequence[tokens.Convention]
    ) -> None:
        of_the_run = tokens.counts(self.statements.exchanges, conventions) if paths else set()
        for statement in self.statements.at(paths, Side.AFTER_A_REPLY):
            is_of_any = statement.exchanges is self.statements.exchanges
            possible = of_the_run if is_of_any else tokens.counts(statement.exchanges, conventions)
            if not isinstance(statement.value, int) or statement.value in possible:
                continue
            if _all_give_counts(statement.exchanges):
                given = sorted(tokens.counts(statement.exchanges, conventions[:1]))
                self._contradict(
                    statement, f"gives other {noun} than the provider", str(statement.value), given
                )
            else:
                self.unchecked.append(_NO_COUNTS)

    def _check_sums(self, paths: Sequence[str], noun: str, conventions: Sequence[tokens.Convention]) -> None:
        for statement in self.statements.at(paths, Side.ANYWHERE):
            filed, every = self.statements.filed_exchanges, self.statements.exchanges
            own = self.statements.of_file(statement.place.file)
            given = [total for part in (filed, every, own) for total in tokens.sums(part, conventions)]
            if statement.value in given:
                continue
            if self.statements.holds_other_runs:
                self.unchecked.append(Unchecked("The record's sums of tokens", "They include other runs."))
            elif _all_give_counts(filed):
                self._contradict(
                    statement, f"sums up other {noun} than the provider", str(statement.value), given[:1]
                )
            else:
                self.unchecked.append(_NO_COUNTS)

    def _check_tools(self, paths: Sequence[str]) -> None:
        offered = tools.offered(self.statements.exchanges) if paths else {}
        for statement in self.statements.at(paths, Side.ANYWHERE):
            if not offered:
                self.unchecked.append(_NO_TOOLS)
                return
            for filed in read_definitions(statement.value):
                sent = offered.get(filed.name)
                if sent is None:
                    self._contradict(
                        statement, "defines a tool that was never offered", filed.name, list(offered)
                    )
                elif sent and not any(tools.agrees(filed, one) for one in sent):
                    claim = f"defines the tool {filed.name} otherwise than it was offered"
                    self._contradict(statement, claim, tools.spelled(filed), [tools.spelled(sent[-1])])

    def _check_no_tool_is_left_out(self, paths: Sequence[str]) -> None:
        for statement in self.statements.at(paths, Side.ANYWHERE):
            filed = [definition.name for definition in read_definitions(statement.value)]
            first = self.statements.of_file(statement.place.file)[:1]
            offered = [definition.name for exchange in first for definition in exchange.definitions]
            if not set(offered) <= set(filed):
                self._contradict(statement, "leaves out a tool that was offered", ", ".join(filed), offered)

    def _contradict(
        self, statement: Statement, claim: str, recorded: str, witnessed: Sequence[object]
    ) -> None:
        event = request_event(statement.exchanges[-1])
        shown = ", ".join(map(str, witnessed))
        finding = Finding(
            Check.FORWARD, Lie.REWRITTEN, f"The record {claim}.", statement.place, event, recorded, shown
        )
        self.findings.setdefault((claim, recorded), finding)


def _other_models(statement: Statement) -> list[str]:
    """The models on the wire, if the record's is none of them. A client may put a provider's name in front."""
    names = (name for one in statement.exchanges for name in (one.model, *one.accounting.models) if name)
    models = list(dict.fromkeys(names))
    filed = f"/{str(statement.value).lower()}"
    for model in (f"/{model.lower()}" for model in models):
        if filed.endswith(model) or model.endswith(filed):
            return []
    return models


def _all_give_counts(exchanges: Sequence[Exchange]) -> bool:
    """Without them, a harness estimates its own."""
    answered = [exchange for exchange in exchanges if exchange.reply]
    return all(any(usage.input or usage.output for usage in one.accounting.usage) for one in answered)
