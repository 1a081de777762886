"""What `check` and `validate` find, and how it is written as text, JSON or JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import msgspec
from lxml import etree
from lxml.builder import E

from sushi_bridge.model import limits
from sushi_bridge.model.text import clean, mask
from sushi_bridge.tools.check.rules import RULES, Severity

EVIDENCE_CHARACTERS = 600

Fault = tuple[str, str]
"""A rule's name and the reason why it is broken, before the place is known."""

_MARKS = {"passed": "passed", "failed": "FAILED", "unchecked": "unchecked"}
_JUNIT_TAGS = {"failed": "failure", "unchecked": "error"}
# Each verdict has its words and its exit status.
_VERDICTS = {
    "conforms": ("Conforms", 0),
    "quick-pass": ("No fault found by the quick check", 0),
    "findings": ("Does not conform", 1),
    "unusable": ("Could not be judged", 2),
}


@dataclass(frozen=True)
class RuleFinding:
    rule: str
    evidence: str

    @property
    def severity(self) -> Severity:
        return RULES[self.rule].severity


class FindingLog:
    """Keeps the first few findings of each rule and counts the rest, so that any number of faults fits in memory."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept = defaultdict[str, list[RuleFinding]](list)
        self._counts = Counter[str]()

    def add(self, rule: str, reason: str, place: str = "") -> None:
        self._counts[rule] += 1
        if self._counts[rule] > self._most:
            return
        if place:
            reason = f"{place}: {reason}"
        self._kept[rule].append(RuleFinding(rule, reason))

    def add_all(self, faults: Iterable[Fault], place: str = "") -> None:
        for rule, reason in faults:
            self.add(rule, reason, place)

    def __iter__(self) -> Iterator[RuleFinding]:
        for rule, findings in self._kept.items():
            yield from findings
            if more := self._counts[rule] - len(findings):
                yield RuleFinding(rule, f"{more:,} more like these are not listed.")


@dataclass(frozen=True)
class Check:
    name: str
    findings: Sequence[RuleFinding] = ()
    unchecked: str = ""  # This says why it could not be judged.

    @property
    def result(self) -> Literal["failed", "unchecked", "passed"]:
        if any(finding.severity != "info" for finding in self.findings):
            return "failed"
        if self.unchecked:
            return "unchecked"
        return "passed"

    def without(self, secrets: Iterable[str]) -> Self:
        hidden = [secret[: limits.ID_CHARACTERS] for secret in secrets]

        def safe(text: str) -> str:
            # Mask before cutting, because half a secret could no longer be recognised.
            text = clean(mask(text, hidden))
            if len(text) > EVIDENCE_CHARACTERS:
                return f"{text[:EVIDENCE_CHARACTERS]}..."
            return text

        findings = [RuleFinding(finding.rule, safe(finding.evidence)) for finding in self.findings]
        return replace(self, name=safe(self.name), findings=findings, unchecked=safe(self.unchecked))


@dataclass(frozen=True)
class Assessment:
    subject: str
    checks: Sequence[Check]
    out_of_scope: str = ""  # The verdict says nothing about these things.
    is_quick: bool = False

    @property
    def verdict(self) -> str:
        results = {check.result for check in self.checks}
        if "failed" in results:
            return "findings"
        if "unchecked" in results:
            return "unusable"
        if self.is_quick:
            return "quick-pass"
        return "conforms"

    @property
    def exit_status(self) -> int:
        return _VERDICTS[self.verdict][1]


def _details(check: Check) -> Iterator[str]:
    for name in dict.fromkeys(finding.rule for finding in check.findings):
        rule = RULES[name]
        for finding in check.findings:
            if finding.rule == name:
                yield f"{rule.severity} {name}: {finding.evidence}"
        yield f"hint: {rule.hint} [source: {rule.source}]"
    if check.unchecked:
        yield check.unchecked


def as_lines(assessment: Assessment) -> Iterator[str]:
    yield assessment.subject
    for check in assessment.checks:
        yield f"  {_MARKS[check.result]:11}{check.name}"
        for line in _details(check):
            yield f"{'':15}{line}"
    if assessment.out_of_scope:
        yield f"Not looked at: {assessment.out_of_scope}."
    counts = Counter[str](check.result for check in assessment.checks)
    tally = ", ".join(f"{counts[result]} {result}" for result in _MARKS if counts[result])
    yield f"{_VERDICTS[assessment.verdict][0]}: {tally}."


def as_json(assessment: Assessment) -> bytes:
    checks = []
    for check in assessment.checks:
        findings = [
            {"rule": each.rule, "evidence": each.evidence, **RULES[each.rule]._asdict()} for each in check.findings
        ]
        checks.append({"name": check.name, "result": check.result, "unchecked": check.unchecked, "findings": findings})
    document = {
        "subject": clean(assessment.subject),
        "verdict": assessment.verdict,
        "out_of_scope": assessment.out_of_scope,
        "checks": checks,
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def as_junit(assessment: Assessment) -> bytes:
    """What could not be checked is an error and not a skip, which a CI server would show as success."""
    cases = []
    for check in assessment.checks:
        case = E.testcase(name=clean(check.name), classname="sushi-bridge")
        lines = list(_details(check))
        if check.result in _JUNIT_TAGS:
            case.append(E(_JUNIT_TAGS[check.result], "\n".join(lines), message=lines[0]))
        elif lines:
            case.append(E("system-out", "\n".join(lines)))
        cases.append(case)
    counts = Counter(check.result for check in assessment.checks)
    totals = {"tests": str(len(cases)), "failures": str(counts["failed"]), "errors": str(counts["unchecked"])}
    suite = E.testsuite(*cases, totals, name=clean(assessment.subject))
    if assessment.out_of_scope:
        suite.append(E("system-out", f"Not looked at: {assessment.out_of_scope}."))
    return etree.tostring(E.testsuites(suite, totals), xml_declaration=True, encoding="UTF-8", pretty_print=True)
