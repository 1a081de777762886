"""The console's record of exchanges, and Try."""

import re

from replies import item51, report51, row
from support import eventually, soap
from sushi_bridge.model.times import DAY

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
