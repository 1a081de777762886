"""What the tests of `check` and `validate` share."""

from functools import cache
from io import BytesIO

from support import TODAY, soap
from sushi_bridge.tools.check.files import validate_file
from sushi_bridge.tools.mock.app import create_app
from sushi_bridge.tools.mock.provider import MockProvider


@cache
def mock_client(titles):
    return create_app(MockProvider(titles, today=lambda: TODAY)).test_client()


@cache
def from_mock(what="JR1", customer="demo", query="", titles=20):
    """A legacy report by its name, or a JSON one by its path."""
    if "/" in what:
        url = f"/counter/{what.lstrip('/')}?{query}&customer_id={customer}&begin_date=2025-01&end_date=2025-02"
        return mock_client(titles).get(url).data
    return mock_client(titles).post("/sushi", data=soap(what, end="2025-02-28", customer=customer)).data


def judged(content):
    """The exit status of `validate`, and its findings."""
    assessment = validate_file(BytesIO(content), "file")
    findings = [f"{each.rule}: {each.evidence}" for check in assessment.checks for each in check.findings]
    return assessment.exit_status, findings


def rules_broken(content):
    return {finding.partition(":")[0] for finding in judged(content)[1]}
