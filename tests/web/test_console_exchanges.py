"""The console's record of exchanges, and Try."""

import re

import pytest
from sqlalchemy import update

from browsing import fill, shown, submit, use
from replies import exception, item51, report5, report51, row
from support import eventually, soap
from sushi_bridge.model.times import DAY
from sushi_bridge.store import tables

GOOD = report51(item51(row(), row({"2025-02": 28}, Access_Method="TDM")))


def test_exchanges_are_searched_filtered_and_paged(start_gateway, provider):
    provider.reply(GOOD)
    gateway = start_gateway(provider.url)
    for number in range(52):
        gateway.ask(customer=f"lib_{number}")
    wanted = gateway.post(soap("JR9", customer="100%")).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:

        def found(**query):
            return re.findall(r'exchange\?id=(\w+)"', client.get("exchanges", params=query).text)

        assert (len(found()), len(found(page=2)), len(found(words="LIB_5 jr1")), found(provider="q")) == (50, 3, 3, [])
        assert found(words="%") == found(words="3000 JR9") == found(words=wanted) == found(outcome="error") == [wanted]


def test_exchanges_are_found_by_either_customer_id_month_date_and_outcome(
    start_toml, provider, database_url, monkeypatch
):
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", "k" * 32)
    provider.reply(GOOD)
    server = f'[server]\ndatabase_url = "{database_url}"\n' if database_url else ""
    gateway = start_toml(
        f'{server}[providers.p]\nurl = "{provider.url}"\nmin_interval_seconds = 0\n'
        '[providers.p.accounts.library]\ncustomer_id = "Their ID"'
    )

    def send(*arguments, **keywords):
        return gateway.post(soap(*arguments, **keywords)).headers["X-Exchange-ID"]

    mapped, secret = send(customer="library"), send(end="2025-01-31", customer="sesame", requestor="sesame")
    gateway.core.clock.advance(DAY)
    empty, refused = send("BR2", customer="library"), send("JR9", "2024-11-01", customer="lib-12")
    with gateway.console(gateway.token) as client:

        def found(**query):
            return re.findall(r'exchange\?id=(\w+)"', client.get("exchanges", params=query).raise_for_status().text)

        assert found(words="their id") == found(words="library") == [empty, mapped]
        assert (found(words="sesame"), found(words="sesam")) == ([secret], [])
        assert found(month="02/2025") == found(words="2025-02") == [refused, empty, mapped]
        assert (found(month="Dec 2024"), found(month="2025-04")) == ([refused], [])
        assert found(day="15.6.2025") == found(words="2025-06-15") == [secret, mapped]
        assert (found(outcome="no usage"), found(outcome="error")) == ([empty], [refused])
        assert (found(words="12"), found(words=mapped[:8])) == ([refused], [mapped])
        assert found(words=mapped[:7]) == found(words=mapped[4:]) == []
        assert "no usage 1</a>" in client.get("").text
        for query in ({"day": "06/07/2025"}, {"day": "2025-06"}, {"month": "soon"}):
            assert "for certain" in client.get("exchanges", params=query).text

        with gateway.core.database.writing() as connection:  # as version 0.2.0 recorded them
            connection.execute(update(tables.exchanges).values(customers=""))
        assert found(words="their id") == found(words="library") == [empty, mapped]


@pytest.mark.parametrize(
    ("newer", "older", "call"),
    [
        ((exception(2020, "the cause"), 401), (b"Not Found", 404), 1),
        ((exception(2020, "the cause"), 401), (exception(2020, "another"), 401), 1),
        ((exception(2020, "the cause"), 401), (report5(), 200), 1),
        ((b"Not Found", 404), (exception(2020, "the cause"), 401), 3),
    ],
)
def test_an_error_is_shown_with_the_reply_that_caused_it(tab, gateway, provider, newer, older, call):
    provider.reply(*newer)
    provider.reply(*older, path="/reports/tr")
    assert gateway.ask().error == 2020
    use(tab, "Exchanges")
    use(tab, "2025-06-15")
    assert "the cause" in tab.locator("#reply").inner_text() and f"3. Reply to call {call}" in shown(tab)
    assert "What to do: Get the current API key" in shown(tab)
    use(tab, "Show the reply to call 2")
    assert "the cause" not in tab.locator("#reply").inner_text()


def test_advice_finds_an_account_whose_id_is_masked(start_toml, provider):
    provider.reply(exception(2020))
    gateway = start_toml(
        f'[providers.p]\nurl = "{provider.url}"\nrelease = "5.1"\n'
        '[providers.p.accounts.sesame]\nrequestor_id = "sesame"\napi_key = "sesame-key"'
    )
    exchange = gateway.post(soap(customer="sesame")).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:
        page = client.get("exchange", params={"id": exchange}).text
    assert "The API key is set in <code>[providers.p.accounts." in page and "sesame" not in page


def test_an_exchange_says_what_was_blanked_wraps_its_lines_and_takes_3030_for_an_answer(tab, gateway, provider):
    provider.reply(report51(item51(Title="Long" * 200)))
    tab.goto(f"exchange?id={gateway.post(soap('BR2')).headers['X-Exchange-ID']}")
    assert "no usage 3030" in tab.locator(".badge.good").inner_text() and not tab.locator(".notice.bad").count()
    assert "shows *** for it" in shown(tab)
    assert tab.locator("pre").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)") == [0] * 4
    tab.goto(f"exchange?id={gateway.post(soap()[:-30]).headers['X-Exchange-ID']}")
    assert "has blanked all its values" in shown(tab)


def test_try_gets_what_a_client_gets_for_the_same_dates(tab, provider):
    provider.reply(GOOD)

    def send(begin):
        use(tab, "Try")
        fill(tab, "Customer ID", "lib")
        fill(tab, "Begin", begin)
        fill(tab, "End", "2025-03")
        submit(tab)

    for typed in ("01/2025", "<b>"):
        send(typed)
        assert f'Begin is "{typed}"' in shown(tab) and "3020" in shown(tab) and not provider.seen
    send("2025-01")
    query = provider.asked[0].query
    assert (query["customer_id"], query["begin_date"], query["end_date"]) == ("lib", "2025-01-01", "2025-03-31")
    assert "lib · p · JR1 · 2025-01 to 2025-03" in shown(tab)


def test_a_large_answer_is_shortened_and_the_record_stays_within_its_size_and_age(start_toml, provider):
    provider.reply(report51(*(item51(Title=f"Title {number}") for number in range(3000))))
    gateway = start_toml(
        f'[providers.p]\nurl = "{provider.url}"\n[console]\nmax_message_mib = 1\nmax_exchanges_mib = 1'
    )
    ids = [gateway.post(soap()).headers["X-Exchange-ID"]]
    with gateway.console(gateway.token) as client:
        assert len(client.get("download", params={"id": ids[0], "part": "reply"}).json()["Report_Items"]) == 3000
        ids += [(whole := gateway.post(soap())).headers["X-Exchange-ID"] for _ in range(100)]
        page = client.get("exchange", params={"id": ids[-1]}).text
        assert len(page) < 400_000 and "Only its start is kept" in page and "Compare the answer" not in page
        answer = client.get("download", params={"id": ids[-1], "part": "answer"})
        assert 2**18 < len(answer.content) < 2**20 and "-start.xml" in answer.headers["Content-Disposition"]
        assert whole.content.partition(b"<ReportItems>")[2].startswith(answer.content.partition(b"<ReportItems>")[2])
        assert "The reply has left the record" in page and len(provider.seen) == 1
        assert client.get("exchange", params={"id": ids[0]}).status_code == 404
        gateway.core.clock.advance(31 * DAY)
        eventually(lambda: client.get("exchange", params={"id": ids[-1]}).status_code == 404)


def test_a_large_reply_is_kept_only_in_part(start_toml, provider):
    provider.reply(report51(*(item51(Title=f"Title {number}") for number in range(6000))))
    gateway = start_toml(f'[providers.p]\nurl = "{provider.url}"\n[console]\nmax_message_mib = 1')
    exchange = gateway.post(soap()).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:
        reply = client.get("download", params={"id": exchange, "part": "reply"})
    assert "-reply-start.json" in reply.headers["Content-Disposition"] and 2**16 < len(reply.content) < 2**20
