"""An audit, together with what it rests on. Every form of the report is made from this."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.statements import Manifest
from firsthand_proto.text import format_time
from firsthand_proto.verify import Verification
from firsthand_reconciler.causes import Cause, causes_of
from firsthand_reconciler.facts import Unchecked, counted
from firsthand_reconciler.openings import Openings
from firsthand_reconciler.report.unchecked import unchecked_in
from firsthand_reconciler.report.words import heading
from firsthand_reconciler.result import Audit, Finding, Listed, Rule, Session, Status, Verdict
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.runs import secrets_of
from firsthand_reconciler.wire import ServiceCall, Tunnel, service_calls, tunnels
from firsthand_reconciler.wire.chain import credentials_used

FILED_FORMAT = 1

_MASKED = (
    "Each `[secret N]` stands for one secret, which --with-secrets shows. The checks compared exact text."
)
_WORST_FIRST = (Verdict.CONTRADICTED, Verdict.INCOMPLETE, Verdict.CORROBORATED)
_SERVICE_FIELDS = ("method", "host", "path", "status", "sent", "received", "writer", "seq")
_CREDENTIALS = {
    "injected": "The proxy added the provider's key on the way out, in place of a placeholder.",
    "passed_through": "The harness held a credential of its own. The proxy passed it on without storing it.",
}


class RuleUse(NamedTuple):
    name: str
    description: str
    times: int


@dataclass(frozen=True)
class Report:
    audit: Audit
    evidence: RunEvidence
    verification: Verification
    # `evidence` stays exact, so whatever is shown of it must pass through this.
    secrets: Secrets = field(default_factory=lambda: Secrets(shown=True), compare=False)

    def masked(self, environ: Mapping[str, str]) -> "Report":
        """The report without the run's secrets, or those of `environ`."""
        secrets = secrets_of(self.evidence, environ)
        audit = secrets.mask_all(self.audit)
        if audit != self.audit:
            audit = replace(audit, remarks=(*audit.remarks, _MASKED))
        return replace(self, audit=audit, secrets=secrets)

    @cached_property
    def manifest(self) -> Manifest | None:
        """None if it was damaged, which the audit reports as tampering."""
        try:
            return self.evidence.manifest
        except FormatError:
            return None

    @property
    def title(self) -> str:
        name = self.secrets.mask(self.manifest.name) if self.manifest else ""
        return f"{name} ({self.audit.run[:12]})" if name else self.audit.run[:12]

    @cached_property
    def causes(self) -> list[Cause]:
        """The findings, with those that have one cause together. The worst come first."""
        return causes_of(self.audit.findings)

    @property
    def headline(self) -> str:
        """The worst thing found, or else the verdict's own sentence."""
        return self.causes[0].lead.message if self.causes else self.audit.sentence

    @property
    def findings_title(self) -> str:
        findings = counted(len(self.audit.findings), "finding")
        if len(self.causes) == len(self.audit.findings):
            return findings
        return f"{findings} with {counted(len(self.causes), 'cause')}"

    @property
    def dependence(self) -> str | None:
        """Why a stranger should not take the evidence for independent."""
        basis = self.verification.basis
        if basis.trust is None:
            return "This evidence is not independent: no keys are pinned, so anyone could have made it."
        if basis.one_holder:
            return "This evidence is not independent: one person holds all of its keys."
        if basis.stamp and not basis.stamp.independent:
            return "The time of this evidence is not independent: the ledger stamped it itself."
        return None

    @cached_property
    def tunnels(self) -> list[Tunnel]:
        return self.secrets.mask_all(tunnels(self.evidence.events(Standing.MODEL))) if self.manifest else []

    @cached_property
    def services(self) -> list[ServiceCall]:
        calls = service_calls(self.evidence.events(Standing.MODEL)) if self.manifest else []
        return self.secrets.mask_all(calls)

    @cached_property
    def openings(self) -> Openings:
        return Openings.read(self.evidence.events(Standing.MODEL)) if self.manifest else Openings()

    @cached_property
    def credentials(self) -> list[str]:
        return sorted(credentials_used(self.evidence.events(Standing.MODEL))) if self.manifest else []

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What the run's opener signed about it."""
        if (manifest := self.manifest) is None:
            return []
        facts = {
            "Opened": format_time(manifest.opened_us),
            "Harness": self.audit.harness or manifest.harness,
            "Upstream": manifest.upstream,
            "Labels": ", ".join(f"{name}={value}" for name, value in manifest.labels.items()),
            "Witnesses": "; ".join(_witnesses(manifest)),
            "Isolation": manifest.isolation or "none",
        }
        return [(name, self.secrets.mask(value)) for name, value in facts.items() if value]

    @property
    def basis(self) -> list[str]:
        said = [*self.verification.basis.sentences]
        said += (_CREDENTIALS[use] for use in self.credentials if use in _CREDENTIALS)
        said += self.openings.sentences()
        if served := _hosts(call.host for call in self.services):
            said.append(
                f"Logins, settings and telemetry went to {served}. Their content was not recorded or checked."
            )
        if opened := _hosts(f"{tunnel.host}:{tunnel.port}" for tunnel in self.tunnels if tunnel.allowed):
            said.append(f"Tunnels were opened to {opened}. What passed in them was not witnessed.")
        if refused := _hosts(f"{tunnel.host}:{tunnel.port}" for tunnel in self.tunnels if not tunnel.allowed):
            said.append(f"The proxy refused connections to {refused}.")
        return self.secrets.mask_all(said)

    @property
    def unchecked(self) -> list[Unchecked]:
        """All that was not checked."""
        unchecked = list(unchecked_in(self.audit))
        if hosts := _hosts(f"{one.host}:{one.port}" for one in self.tunnels if one.allowed):
            unchecked.append(
                Unchecked(f"What passed to and from {hosts}", "A tunnel's content is not witnessed.")
            )
        for opening in self.openings.opened:
            unchecked.append(Unchecked(f"What passed through {opening}", "It is an opening in the sandbox."))
        if self.verification.erasure:
            unchecked.append(Unchecked("The record", "The run was erased."))
        return self.secrets.mask_all(unchecked)

    @property
    def environment(self) -> dict[str, Any]:
        return dict(self.audit.sections.get("environment") or {})

    @property
    def session_sentences(self) -> list[str]:
        """One for each of an agent's tasks, the worst first."""
        sessions = sorted(self.audit.sessions, key=lambda session: _WORST_FIRST.index(session.verdict))
        return [self._about(session) for session in sessions]

    def _about(self, session: Session) -> str:
        labels = ", ".join(f"{name}={value}" for name, value in session.labels.items())
        title = (session.name or session.id) + (f" ({labels})" if labels else "")
        worst = causes_of([self.audit.findings[index] for index in session.findings])[:1]
        return " ".join([f"{title} is {session.verdict}.", *(cause.lead.message for cause in worst)])

    @property
    def not_checked(self) -> list[str]:
        return [f"{each.what[:1].upper()}{each.what[1:]}: {each.why}" for each in self.unchecked]

    @property
    def describing_lines(self) -> str:
        """A file for `audit --rules` that would describe what is unexplained."""
        return "\n\n".join(dict.fromkeys(gap.lines.strip() for gap in self.audit.gaps if gap.lines))

    @property
    def listed_by_rule(self) -> dict[Rule, list[Listed]]:
        """In the order in which each rule was first used."""
        groups = defaultdict(list)
        for listed in self.audit.listed:
            groups[listed.rule].append(listed)
        return dict(groups)

    @property
    def rules_used(self) -> list[RuleUse]:
        """Those that excused a difference, a program or a change."""
        excuses = [each.to_json() for each in self.audit.excused if each.status is not Status.UNWITNESSED]
        excuses += self.environment.get("excused", ())
        return [RuleUse(each["rule"], each["description"], each["count"]) for each in excuses]

    @property
    def watermark_sentences(self) -> list[str]:
        section = self.audit.sections.get("watermark")
        return [section["summary"], *(alarm["message"] for alarm in section["alarms"])] if section else []

    def to_json(self) -> dict[str, Any]:
        manifest = self.manifest
        attempts = [
            {"host": t.host, "port": t.port, "allowed": t.allowed, "writer": t.writer, "seq": t.seq}
            for t in self.tunnels
        ]
        services = [{name: getattr(call, name) for name in _SERVICE_FIELDS} for call in self.services]
        return {
            **self.audit.to_json(),
            "headline": self.headline,
            "causes": self._causes_as_indexes(),
            "dependence": self.dependence,
            "unchecked": [asdict(each) for each in self.unchecked],
            "name": self.secrets.mask(manifest.name) if manifest else None,
            "witnesses": dict(manifest.witnesses) if manifest else {},
            "isolation": manifest.isolation if manifest else None,
            "proxy": {"credentials": self.credentials, "tunnels": attempts, "services": services},
            "sandbox": self.secrets.mask_all(self.openings.to_json()),
            "evidence": self.secrets.mask_all(self.verification.to_json()),
            "reconciler": reconciler_version(),
        }

    def _causes_as_indexes(self) -> list[list[int]]:
        indexes = {id(finding): index for index, finding in enumerate(self.audit.findings)}
        return [[indexes[id(finding)] for finding in cause.findings] for cause in self.causes]

    def to_filed(self, *, strict: bool) -> dict[str, Any]:
        """The verdict as it goes in the ledger. Erasure does not reach it, so it quotes nothing."""
        return {
            "version": FILED_FORMAT,
            "verdict": self.audit.verdict.value,
            "reconciler": reconciler_version(),
            "strict": strict,
            "coverage": self.audit.coverage.to_json(),
            "gaps": sorted({gap.kind for gap in self.audit.gaps}),
            "findings": [_filed(finding) for finding in self.audit.findings],
        }


def reconciler_version() -> str:
    return version("firsthand")


def _filed(finding: Finding) -> dict[str, Any]:
    fields = finding.to_json()
    return {name: fields[name] for name in ("check", "kind", "where")} | {"summary": heading(finding)}


def _witnesses(manifest: Manifest) -> Iterator[str]:
    yield from (f"{name}: {how}" for name, how in manifest.witnesses.items())
    present = {member.standing for member in manifest.writers}
    for standing in (Standing.MODEL, Standing.ENVIRONMENT):
        if standing.value not in manifest.witnesses:
            yield f"{standing.value}: {'on' if standing in present else 'none'}"


def _hosts(hosts: Iterable[str]) -> str:
    counts = Counter(hosts)
    named = [f"{host} ({count} times)" if count > 1 else host for host, count in counts.most_common(10)]
    return ", ".join(named) + (f" and {len(counts) - len(named)} more" if len(counts) > len(named) else "")
