"""The console's queue."""

import re

from browsing import shown, use
from replies import exception, item51, report51, row
from support import eventually

GOOD = report51(item51(row(), row({"2025-02": 28}, Access_Method="TDM")))


def test_harvests_are_retried_and_forgotten_and_the_grid_shows_gaps(tab, gateway, provider):
    for reply in (report51(item51(row({"2025-01": 1})), exceptions=[exception(3031)]), exception(1020), GOOD):
        provider.reply(reply)
    gateway.ask(customer="early"), gateway.ask(customer="busy")
    use(tab, "Harvests")
    assert re.search(r"waiting\s+until 2025-06-15 12:01:\d\d UTC\s+1020 Client has made too many", shown(tab))

    def cells(account):
        return [
            each.get_attribute("title") for each in tab.locator(".grid tr", has_text=account).locator(".cell").all()
        ]

    assert cells("early")[6:11] == ["never asked for", "usage", "not ready", "not ready", "never asked for"]
    assert cells("busy")[7:10] == ["waiting"] * 3
    use(tab, "Retry")
    eventually(lambda: gateway.harvests()[0].state == "done")
    tab.reload()
    assert cells("busy")[7:10] == ["usage"] * 3
    use(tab, "Forget")
    assert ([each.account for each in gateway.harvests()], cells("early")) == (["busy"], [])


def test_accounts_whose_id_is_a_secret_keep_their_own_rows(gateway, provider):
    provider.reply(GOOD)
    provider.reply(exception(2010))
    for each in ("sesame-1", "sesame-2"):
        gateway.ask(customer=each, requestor=each)
    with gateway.console(gateway.token) as client:
        grid = client.get("harvests").text.partition("<tbody>")[2].partition("<tbody>")[2]
    assert (grid.count('title="usage"'), grid.count('title="failed"'), grid.count("sesame")) == (3, 3, 0)
