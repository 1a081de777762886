"""Each rule fires alone on the scenario that the manual names for it, and no misbehaving scenario conforms."""

import re

import pytest
from checking import from_mock, rules_broken

from support import ROOT, TODAY
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.testing import mock_server
from sushi_bridge.tools.check.calls import Target
from sushi_bridge.tools.check.rules import RULES
from sushi_bridge.tools.check.service import ServiceCheck
from sushi_bridge.tools.mock import scenarios

BUILT_IN = {name: scenario for group in scenarios.built_in().values() for name, scenario in group.items()}
PAGE = (ROOT / "docs/rules.md").read_text(encoding="utf-8")
ROWS = re.findall(r"(?m)^\| `([\w-]+)` \| (error|warning|info) \| .* \| (.*) \| `?([\w-]*)`? \|$", PAGE)
# test_validate_sheets.py, test_validate.py and test_check.py make these fire alone.
OF_SHEETS = {"several-reports", "sheet-header", "sheet-columns", "sheet-cell", "sheet-total"}
TESTED_ELSEWHERE = OF_SHEETS | {"reconstructed-schema", "slow"}
# The standards allow what these do.
WELL_BEHAVED = {
    *("demo", "consortium", "exception-0", "exception-1", "only-release-5", "switched-3032", "release-5-at-r5"),
    *("base-ends-in-reports", "x-gzip", "gzip-members", "encyclopedia-articles", "breaks-validator-differs"),
}
TOO_SLOW = {"titles-1000", "slow-40"}


@pytest.fixture(scope="module")
def mock():
    with mock_server(today=TODAY, titles=5) as running:
        yield running


def releases(customer):
    scenario = BUILT_IN[customer]
    of_json = [each for each in ("5.1", "5") if scenario.has_json and scenario.release in ("", each)]
    return of_json + ["4"] * scenario.has_soap


def service_check(mock, customer, release):
    mock.reset()
    scenario = BUILT_IN[customer]
    url = mock.url + (scenario.base or "/counter")
    if release == "4":
        url = mock.soap_url
    elif scenario.base.endswith("/reports"):  # Without its release, such a URL looks like one of the API's own paths.
        url += "/r51"
    return ServiceCheck(Target(url, customer, pause=0, patience=0), TODAY, release)


def saved_replies(customer, release):
    if release == "4":
        yield from_mock("JR1", customer, titles=5)
        return
    root = {"5": "", "5.1": "r51"}[release]
    for source in standard.SUBJECTS:
        query = f"attributes_to_show={'|'.join(standard.showable(release, source))}"
        if source == "IR":
            query += "&include_parent_details=True"
        yield from_mock(f"{root}/reports/{source.lower()}", customer, query, titles=5)
    for path in ("reports/tr", "reports/ir", "reports/tr_j1", "reports", "status"):
        yield from_mock(f"{root}/{path}", customer, titles=5)


def fires_alone(mock, rule, customer, release):
    if any(rules_broken(reply) == {rule} for reply in saved_replies(customer, release)):
        return True
    checks = service_check(mock, customer, release).checks()
    return any({finding.rule for finding in check.findings} == {rule} for check in checks)


def test_the_manual_has_the_table_of_rules():
    assert [row[:3] for row in ROWS] == [(name, rule.severity, rule.source) for name, rule in RULES.items()]
    assert {rule for rule, _, _, customer in ROWS if not customer} <= TESTED_ELSEWHERE


@pytest.mark.parametrize(("rule", "customer"), [(row[0], row[3]) for row in ROWS if row[0] not in TESTED_ELSEWHERE])
def test_each_rule_fires_alone(mock, rule, customer):
    if BUILT_IN[customer].json_edits:  # An edit must work on each release.
        of_json = [release for release in releases(customer) if release != "4"]
        assert [release for release in of_json if not fires_alone(mock, rule, customer, release)] == []
    else:
        assert any(fires_alone(mock, rule, customer, release) for release in releases(customer))


@pytest.mark.parametrize("rule", ["whole-months", "other-months", "repeated-item", "3030-with-usage"])
def test_the_rules_that_xml_shares(rule):
    assert rules_broken(from_mock("JR1", f"breaks-{rule}")) == {rule}


@pytest.mark.parametrize("customer", sorted(BUILT_IN.keys() - WELL_BEHAVED - TOO_SLOW))
def test_no_misbehaving_scenario_conforms(mock, customer):
    scenario = BUILT_IN[customer]
    found = [""] * scenario.has_json + ["4"] * scenario.has_soap
    if customer == "byte-order-mark":  # XML may have one.
        found.remove("4")
    for release in found:
        assert any(check.result != "passed" for check in service_check(mock, customer, release).checks()), release


@pytest.mark.parametrize("customer", sorted(WELL_BEHAVED))
def test_a_well_behaved_scenario_conforms_within_the_announced_calls(mock, customer):
    check = service_check(mock, customer, "")
    most = check.most_calls()
    assert [each for each in check.run().checks if each.result != "passed"] == []
    assert most - 20 < len(mock.journal()) <= most
