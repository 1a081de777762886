"""The console's first page."""

import re

from browsing import fill, shown, submit, use
from replies import item51, report51, report_list, row

GOOD = report51(item51(row(), row({"2025-02": 28}, Access_Method="TDM")))


def test_the_overview_has_the_endpoint_outcomes_and_a_connection_test(tab, gateway, provider):
    assert f"{gateway.url}" in shown(tab) and "no requests" in shown(tab)
    use(tab, "Test the connection")
    assert "p: 3000" in shown(tab)
    provider.reply(report_list("2021-01", "2025-04"), path="/r51/reports")
    provider.reply(GOOD)
    gateway.ask()
    fill(tab, "Customer ID", "demo")
    submit(tab)
    assert "accepts the account" in shown(tab) and re.search(r"Release\s+5.1\s+Window\s+2021-01 to 2025-04", shown(tab))
    use(tab, "report 1")
    assert tab.locator("tbody tr").count() == 1
    use(tab, "Log out")
    tab.goto("harvests")
    assert "Log in" in shown(tab)
