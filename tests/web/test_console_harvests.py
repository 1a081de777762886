"""The console's queue."""

import re

import pytest
from lxml import html
from msgspec.structs import replace

from browsing import shown, use
from replies import exception, item51, report51
from support import eventually
from sushi_bridge.store import harvests


def refuse(gateway, provider, number, *customers):
    provider.replace(exception(number))
    for customer in customers:
        gateway.ask(customer=customer)


def accounts(gateway):
    return sorted(each.account for each in gateway.harvests())


def test_a_harvest_is_retried_and_has_its_advice(tab, gateway, provider):
    refuse(gateway, provider, 1020, "busy")
    use(tab, "Harvests")
    assert re.search(r"waiting\s+until 2025-06-15 12:01:\d\d UTC\s+1020 Client has made too many", shown(tab))
    assert "What to do: Wait" in shown(tab)
    provider.replace(report51(item51()))
    use(tab, "Retry")
    assert "Due now: the harvest of JR1 for busy from p, 2025-01 to 2025-03." in shown(tab)
    eventually(lambda: gateway.harvests()[0].state == "done")


def test_harvests_with_one_cause_are_one_row_and_are_forgotten_together(tab, gateway, provider):
    refuse(gateway, provider, 1010, "member-10", "member-2", "member-1")
    refuse(gateway, provider, 2020, "refused")
    use(tab, "Harvests")
    assert [each.split()[0] for each in tab.locator("tbody th").all_inner_texts()] == ["refused", "3"]
    use(tab, "Forget all")
    assert re.search(r"(?s)these 3 harvests\?.*member-1 at p.*member-2 at p.*member-10 at p", shown(tab))
    refuse(gateway, provider, 1010, "newcomer")
    use(tab, "Forget them")
    assert "Forgotten: 3 harvests from p" in shown(tab) and accounts(gateway) == ["newcomer", "refused"]


def put(gateway, *changed):
    with gateway.core.database.writing() as connection:
        harvests.save(connection, *changed)


@pytest.mark.parametrize(("steps", "words"), [(["Forget all", "Forget them"], "Forgotten"), (["Retry all"], "Due now")])
def test_older_harvests_that_join_a_cause_after_it_was_shown_are_left_alone(tab, gateway, provider, steps, words):
    refuse(gateway, provider, 1030, "first")
    (first,) = gateway.harvests()
    late = [replace(first, id=f"late-{number}", account="late", number=3000, credentials=b"") for number in range(8)]
    put(gateway, *late, *(replace(first, id=f"shown-{number}") for number in range(6)))
    use(tab, "Harvests")
    for step in steps[:-1]:
        use(tab, step)
        assert "these 7 harvests?" in shown(tab)
    late = [replace(harvest, number=1030, credentials=first.credentials) for harvest in late]
    put(gateway, *late)
    use(tab, steps[-1])
    assert f"{words}: 7 harvests" in shown(tab)
    assert {harvest for harvest in gateway.harvests() if harvest.account == "late"} == set(late)


def test_the_question_counts_a_consortiums_members_and_spares_later_ones(tab, gateway, provider):
    refuse(gateway, provider, 2020, "group")
    (first,) = gateway.harvests()
    early, late = (replace(first, id=name, account=name, account_id=f"{first.account_id}/{name}") for name in "ab")
    put(gateway, replace(first, lists_members=True), early)
    tab.goto(f"forget?id={first.id}")
    assert "these 2 harvests?" in shown(tab) and "a at p" in shown(tab)
    put(gateway, late)
    use(tab, "Forget them")
    assert accounts(gateway) == ["b"]


def test_thousands_of_harvests_are_forgotten_at_once(gateway, provider):
    refuse(gateway, provider, 2020, "first")
    (first,) = gateway.harvests()
    put(gateway, *(replace(first, id=f"{number:0200}", account_id=f"p/{number}") for number in range(2999)))
    with gateway.console(gateway.token) as client:
        (address,) = html.fromstring(client.get("harvests").text).xpath("//a[starts-with(., 'Forget all')]/@href")
        question = html.fromstring(client.get(address).text)
        assert "these 3,000 harvests?" in question.text_content()
        assert "Forgotten: 3,000 harvests" in client.post("forget", data=dict(question.forms[-1].fields)).text
    assert gateway.harvests() == []


def test_forgetting_asks_first_names_its_object_and_keeps_her_place(tab, gateway, provider):
    refuse(gateway, provider, 2020, *(f"member-{number}" for number in range(1, 81)))
    use(tab, "Harvests")
    use(tab, "80 harvests")
    tab.get_by_role("link", name="Next").click()
    place = tab.url
    for answer, left in [(tab.get_by_role("link", name="Cancel"), 80), (tab.get_by_role("button", name="Forget"), 79)]:
        tab.get_by_role("row", name="member-75").get_by_role("link", name="Forget").click()
        assert "member-75 at p: JR1 for 2025-01 to 2025-03" in shown(tab) and len(accounts(gateway)) == 80
        with tab.expect_navigation():
            answer.click()
        assert sorted(re.split("[?&#]", tab.url)) == sorted([*re.split("[?&]", place), "row-25"])
        assert len(accounts(gateway)) == left and tab.evaluate("scrollY") > 500
    assert "member-75" not in accounts(gateway)
    assert 0 <= tab.get_by_role("status").bounding_box()["y"] < 100


def test_a_double_click_reaches_no_other_row(tab, gateway, provider):
    refuse(gateway, provider, 1030, "one", "three", "two")
    use(tab, "Harvests")
    use(tab, "3 harvests")
    provider.replace(report51(item51()))
    first = tab.get_by_role("button", name="Retry").first
    first.hover()
    box = first.bounding_box()
    with tab.expect_navigation():
        tab.mouse.click(box["x"] + 5, box["y"] + 5)
    # The worst case: the second click comes just after the new page, with another row's button under the pointer.
    is_reached = """button => {
        document.getAnimations().forEach(each => each.cancel());
        button.style.animationName = "none"; button.offsetWidth; button.style.animationName = "";
        document.getAnimations().forEach(each => { each.pause(); each.currentTime = 500; });
        const box = button.getBoundingClientRect();
        return document.elementFromPoint(box.x + 5, box.y + 5) === button;
    }"""
    assert not first.evaluate(is_reached)
    tab.reload()
    tab.get_by_role("link", name="Forget").first.dblclick()
    tab.get_by_role("button", name="Forget it").dblclick()
    tab.wait_for_url("**/harvests?*")
    assert accounts(gateway) == ["one", "two"]
