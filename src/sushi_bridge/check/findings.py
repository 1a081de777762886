"""What a check can find: each rule with its severity and its hint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from sushi_bridge.model import limits
from sushi_bridge.model.text import clean, mask

EVIDENCE_CHARACTERS = 600

Severity = Literal["error", "warning", "info"]

RULES: dict[str, tuple[Severity, str]] = {
    "no-answer": ("error", "Send the whole reply in time. A report that takes long belongs in a queue, with 1011."),
    "slow": ("warning", "pycounter gives up after 30 seconds. Answer 1011 while the report is made."),
    "unreadable": ("error", "Every reply must be a whole SUSHI message or JSON document, a failure too."),
    "byte-order-mark": ("warning", "JSON that is sent must not start with one, and many parsers stop at it."),
    "soap-fault": ("error", "Send a ReportResponse with an Exception. CORAL takes a Fault for success."),
    "schema": ("error", "Clients that are generated from the schema refuse or misread this."),
    "reconstructed-schema": ("warning", "The real schema of this generation is lost, so this may be allowed."),
    "http-status": ("error", "A report comes under 200, and a lone exception under the status that the Code gives."),
    "soap-status": ("warning", "Send a ReportResponse under 200: any other status hides its Exception from clients."),
    "echo": ("error", "Repeat the request unchanged. Clients file the usage under what the reply says."),
    "imposed": ("warning", "Apply only the filters and attributes that were asked for, or counts go missing."),
    "other-months": ("error", "Send only the months that were asked for, or clients count them twice."),
    "empty-no-exception": ("error", "Say why it is empty: 3030 no usage, 3031 not ready, 3032 no longer held."),
    "custom-exception": ("error", "Use 3030, 3031 or 3032. No client can tell from a custom code whether to record 0."),
    "catch-all-3030": ("error", "Clients record 3030 as zero usage. Keep it for processed months that have none."),
    "3030-for-old-month": ("warning", "Clients record 3030 as zero usage. SUSHI 1.7 lacks 3032, but it is safer."),
    "3030-with-usage": ("warning", "3030 says that there is no usage at all, and some clients then drop the items."),
    "invented-code": ("error", "Codes from 1000 up are the standard's. A provider's own go from 1 to 999."),
    "exception-message": ("warning", "The Code fixes the Message of each standard code. Put your own words in Data."),
    "misplaced-exception": ("error", "1000 to 3020 come alone. Every other code goes in the header of a report."),
    "wrong-exception": ("error", "Clients choose by the number whether to retry, give up or record zero."),
    "unexpected-usage": ("error", "No usage can be right for this request. Answer with the exception."),
    "unfinished-month": ("warning", "Clients store these counts as final. Answer 3031 until the month is processed."),
    "inactive": ("warning", "Some clients harvest nothing while Service_Active is false."),
    "no-usage": ("info", "No item could be checked. Choose a month and a report with usage, by --month and --report."),
}


@dataclass(frozen=True)
class Finding:
    rule: str
    evidence: str

    @property
    def severity(self) -> Severity:
        return RULES[self.rule][0]

    @property
    def hint(self) -> str:
        return RULES[self.rule][1]


@dataclass(frozen=True)
class Check:
    name: str
    findings: Sequence[Finding] = ()
    unchecked: str = ""  # why it could not be judged

    @property
    def result(self) -> Literal["failed", "unchecked", "passed"]:
        if any(finding.severity != "info" for finding in self.findings):
            return "failed"
        return "unchecked" if self.unchecked else "passed"

    def without(self, secrets: Iterable[str]) -> Self:
        hidden = [secret[: limits.ID_CHARACTERS] for secret in secrets]

        def safe(text: str) -> str:
            text = clean(mask(text, hidden))  # before it is cut: half a secret could no longer be masked
            return text if len(text) <= EVIDENCE_CHARACTERS else f"{text[:EVIDENCE_CHARACTERS]}..."

        findings = [Finding(finding.rule, safe(finding.evidence)) for finding in self.findings]
        return replace(self, findings=findings, unchecked=safe(self.unchecked))


@dataclass(frozen=True)
class Outcome:
    subject: str
    checks: Sequence[Check]

    @property
    def verdict(self) -> Literal["conforms", "findings", "unusable"]:
        results = {check.result for check in self.checks}
        return "findings" if "failed" in results else "unusable" if "unchecked" in results else "conforms"

    @property
    def exit_status(self) -> int:
        return ("conforms", "findings", "unusable").index(self.verdict)
