import threading

import pytest

from replies import COUNTS, exception, item5, item51, report5, report51, row
from support import eventually, held

MEMBERS = [
    {"Customer_ID": "a", "Institution_Name": "Abbey", "Requestor_ID": "sesame-a"},
    {"Customer_ID": "b", "Institution_Name": "Brook"},
]


def customers(response):
    return [
        (each.findtext("{*}ID"), each.findtext("{*}Name"), sum(int(count.text) for count in each.iter("{*}Count")))
        for each in response.root.iter("{*}Customer")
    ]


@pytest.fixture
def ask(gateway, provider):
    def ask(*replies, members=MEMBERS):
        provider.reply(members, path="/r51/members")
        for number, reply in enumerate(replies):  # The first is the first member's, and the others are the rest's.
            customer = members[0].get("Customer_ID") if number == 0 and len(replies) > 1 else None
            provider.reply(*reply if isinstance(reply, tuple) else [reply], customer=customer)
        return gateway.ask("CR1", customer="union")

    return ask


def test_each_member_is_asked_with_its_own_ids(ask, provider):
    response = ask(report51(item51()), report51(item51(), item51(row(Data_Type="Book"))), members=MEMBERS * 2)
    assert (customers(response), response.numbers) == ([("a", "Abbey", 15), ("b", "Brook", 30)], [])
    asked = [(seen.query["customer_id"], seen.query["requestor_id"]) for seen in provider.seen]
    assert asked == [("union", "req-1"), ("a", "sesame-a"), ("b", "req-1")]
    assert [each.text for each in response.root.iterfind(".//{*}Consortium/{*}Code")] == ["union", "union"]
    assert b"sesame" not in response.body


def test_release_5(gateway, provider):
    provider.reply([{"Customer_ID": 7, "Name": "Seven"}], path="/members")
    provider.reply(report5(item5()), path="/reports/tr")
    assert customers(gateway.ask("CR1")) == [("7", "Seven", 15)]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (exception(2010, "sesame-a may not"), "2010"),
        ((b"", 500), "HTTP 500"),
        (report51(exceptions=[exception(3031)]), "3031"),
        (report51(item51(row({"2025-01": 1})), exceptions=[exception(3031)]), "2025-02 to 2025-03"),
    ],
)
def test_a_member_that_fails_or_is_not_ready_is_named(ask, reply, cause, caplog):
    caplog.set_level("INFO")
    response = ask(reply, report51(item51()))
    assert (customers(response)[-1], response.numbers) == (("b", "Brook", 15), [3040])
    assert 'Member "Abbey" (a)' in response.data and cause in response.data and "Brook" not in response.data
    assert "sesame" not in response.data + caplog.text
    assert b"Report Queued" not in response.body


def test_a_member_with_no_usage_leaves_the_report_complete(ask):
    response = ask(report51(exceptions=[exception(3030)]), report51(item51(), exceptions=[exception(8)]))
    assert (response.by_month, response.numbers) == (COUNTS, [8])


def test_a_member_without_an_id_is_named(ask):
    response = ask(report51(item51()), members=[{"Name": "Nameless"}, MEMBERS[1]])
    assert response.numbers == [3040] and "Nameless" in response.data


@pytest.mark.parametrize(("codes", "number"), [((3030, 3030), 3030), ((3031, 3031), 3031), ((3030, 2010), 3040)])
def test_no_member_has_a_report(ask, codes, number):
    assert ask(*map(exception, codes)).error == number


def test_every_one_of_many_failed_members_is_named(ask):
    members = [{"Customer_ID": f"m{number}", "Name": f"Library {number}"} for number in range(60)]
    response = ask(report51(item51()), exception(2010), members=members)
    assert set(response.numbers) == {3040}
    assert all(f"(m{number})" in response.data for number in range(1, 60))


def test_the_whole_is_queued_until_its_busy_member_has_come(ask, gateway, provider):
    response = ask(report51(item51()), exception(1020), report51(item51()))
    assert response.error == 1020 and "Report Queued" in response.data
    assert '1 of 2 members: "Brook" (b)' in response.data
    gateway.next_attempt()
    gateway.core.clock.advance(86_400)
    response = gateway.ask("CR1", customer="union")
    assert (customers(response), response.numbers, len(provider.seen)) == (
        [("a", "Abbey", 15), ("b", "Brook", 15)],
        [],
        4,
    )


def test_members_are_harvested_when_their_list_comes_after_the_client_has_left(ask, gateway, provider):
    provider.reply(exception(1010), path="/r51/members")
    assert ask(report51(item51())).error == 1010
    gateway.core.clock.advance(100)
    eventually(lambda: [each.state for each in gateway.harvests()] == ["done"] * 3)
    assert (len(customers(gateway.ask("CR1", customer="union"))), len(provider.seen)) == (2, 4)


@pytest.mark.parametrize(
    ("members", "number"), [(exception(2000), 2000), (exception(3030), 1000), ([], 1000), (b"[{", 1000), ([{}], 1000)]
)
def test_a_list_of_members_that_fails(ask, members, number):
    assert ask(members=members).error == number


@pytest.mark.parametrize(("report", "like"), [("CR1", "TR1"), ("CR2", "DB1"), ("CR3", "MR1")])
def test_each_consortium_report_is_its_members_report(mock_gateway, report, like):
    assert mock_gateway.ask(report).cells == mock_gateway.ask(like).cells != {}


def test_members_that_are_always_refused_do_not_keep_the_whole_queued(start_gateway, provider):
    provider.reply(MEMBERS, path="/r51/members")
    for reply in (exception(2010), held(threading.Event(), exception(2010))):
        provider.reply(reply, customer="a")
    for reply in (exception(1011), report51(item51())):
        provider.reply(reply, customer="b")
    gateway = start_gateway(provider.url, harvest={"wait_seconds": 1})
    assert gateway.ask("CR1").error == 1011
    gateway.next_attempt()
    gateway.core.clock.advance(86_400)
    response = gateway.ask("CR1")
    assert (customers(response), response.numbers) == ([("b", "Brook", 15)], [3040]) and "2010" in response.data
