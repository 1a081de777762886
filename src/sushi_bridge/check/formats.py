"""An outcome as text, JSON or JUnit XML."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import msgspec
from lxml import etree
from lxml.builder import E

from sushi_bridge.check.findings import Check, Outcome
from sushi_bridge.model.text import clean

_VERDICTS = {"conforms": "Conforms", "findings": "Does not conform", "unusable": "Could not be judged"}
_MARKS = {"passed": "passed", "failed": "FAILED", "unchecked": "unchecked"}


def _details(check: Check) -> Iterator[str]:
    for _, alike in groupby(check.findings, attrgetter("rule")):
        findings = list(alike)
        yield from (f"{each.severity} {each.rule}: {each.evidence}" for each in findings)
        yield f"hint: {findings[0].hint}"
    if check.unchecked:
        yield check.unchecked


def as_lines(outcome: Outcome) -> Iterator[str]:
    yield outcome.subject
    for check in outcome.checks:
        yield f"  {_MARKS[check.result]:11}{check.name}"
        yield from (f"{'':15}{line}" for line in _details(check))
    counts = Counter[str](check.result for check in outcome.checks)
    yield f"{_VERDICTS[outcome.verdict]}: {', '.join(f'{counts[each]} {each}' for each in _MARKS if counts[each])}."


def as_json(outcome: Outcome) -> bytes:
    checks = [
        {
            "name": check.name,
            "result": check.result,
            "unchecked": check.unchecked,
            "findings": [
                {"rule": each.rule, "severity": each.severity, "evidence": each.evidence, "hint": each.hint}
                for each in check.findings
            ],
        }
        for check in outcome.checks
    ]
    document = {"subject": clean(outcome.subject), "verdict": outcome.verdict, "checks": checks}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def as_junit(outcome: Outcome) -> bytes:
    """What could not be checked is an error and not a skip, which a CI server would show as success."""
    cases = []
    for check in outcome.checks:
        case = E.testcase(name=clean(check.name), classname="sushi-bridge")
        if lines := list(_details(check)):
            tag = {"failed": "failure", "unchecked": "error", "passed": "system-out"}[check.result]
            case.append(E(tag, "\n".join(lines), {} if check.result == "passed" else {"message": lines[0]}))
        cases.append(case)
    counts = Counter(check.result for check in outcome.checks)
    totals = {"tests": str(len(cases)), "failures": str(counts["failed"]), "errors": str(counts["unchecked"])}
    suites = E.testsuites(E.testsuite(*cases, totals, name=clean(outcome.subject)), totals)
    return etree.tostring(suites, xml_declaration=True, encoding="UTF-8", pretty_print=True)
