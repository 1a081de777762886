"""The console, in a browser and over plain HTTP."""

import csv
import re
from urllib.parse import urlsplit

import httpx

from browsing import fill, reach, submit, use
from replies import COUNTS, exception, item51, report51, report_list, row
from support import Response, as_bytes, eventually, soap, translated
from sushi_bridge.model.times import DAY
from sushi_bridge.web.app import create_app
from sushi_bridge.web.console import Console

MARKUP = '<b id="x">bold</b><script>document.title="run"</script>'
FORMULA = "=HYPERLINK(1)"
GOOD = report51(item51(row(), row({"2025-02": 28}, Access_Method="TDM")))


def shown(page):
    return page.locator("main").inner_text()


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


def test_try_shows_four_messages_and_leads_to_the_rows_behind_a_count(tab, provider):
    provider.reply(GOOD)
    use(tab, "Try")
    for name, text in [("Customer ID", "demo"), ("Requestor ID", "sesame"), ("Begin", "2025-01"), ("End", "2025-03")]:
        fill(tab, name, text)
    submit(tab)
    request, calls, reply, answer = tab.locator("pre").all_inner_texts()
    assert "<ID>demo</ID>" in request and "requestor_id=***" in calls and '"2025-02": 28' in reply
    assert "<Count>7</Count>" in answer and "With usage: 2025-01 to 2025-03" in shown(tab)
    assert tab.locator("pre .nt").count() > 50 and "sesame" not in tab.content()
    reach(tab, "Download: 4.")
    with tab.expect_download() as download:
        tab.keyboard.press("Enter")
    assert Response(download.value.path().read_bytes()).by_month == COUNTS
    use(tab, "Compare the answer")
    assert "agree on 3 counts" in shown(tab) and tab.locator("svg rect").count() == 6
    use(tab, "2025-02")
    assert re.search(r"Left out of it.*28\s+left out: TDM", shown(tab), re.DOTALL)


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


def test_others_text_stays_text_on_every_page_and_in_the_export(tab, gateway, provider, tmp_path):
    marked = report51(item51(Title=MARKUP), item51(Title=FORMULA, Item_ID={}), exceptions=[exception(7, MARKUP)])
    provider.reply(marked)
    provider.reply(MARKUP.encode(), 503)
    provider.reply(exception(2000, MARKUP), path="/r51/status")
    provider.reply(exception(2020, MARKUP), path="/r51/reports")
    ids = [gateway.post(soap(customer=MARKUP + each)).headers["X-Exchange-ID"] for each in "ab"]
    tab.set_viewport_size({"width": 360, "height": 700})

    def check():
        assert '<b id="x">' in shown(tab) and tab.locator("b, script").count() == 0 and tab.title() != "run"
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360

    fill(tab, "Customer ID", "x")
    submit(tab)
    check()
    for page in ("harvests", "exchanges", *(f"exchange?id={each}" for each in ids)):
        tab.goto(page)
        check()
    tab.goto("compare")
    (tmp_path / "old.xml").write_bytes(translated(report51(item51(row({"2025-01": 1, "2025-03": 1})))).body)
    (tmp_path / "new.json").write_bytes(as_bytes(marked))
    for files, problem in ((["new.json", "old.xml"], True), (["old.xml", "new.json"], False)):
        for field, name in zip(tab.locator("[type=file]").all(), files, strict=True):
            field.set_input_files(tmp_path / name)
        tab.locator("[type=file]").last.focus()
        use(tab, "Compare")
        assert ("cannot be read" in shown(tab)) == problem
    check()
    reach(tab, "the differences as TSV")
    with tab.expect_download() as download:
        tab.keyboard.press("Enter")
    cells = {
        cell
        for each in csv.reader(download.value.path().read_text("utf-8-sig").splitlines(), delimiter="\t")
        for cell in each
    }
    assert f"'{FORMULA}" in cells and FORMULA not in cells
    fill(tab, "Title or identifier", "bold")
    submit(tab)
    assert "Found: 1." in shown(tab)
    use(tab, "2025-01")
    check()


def test_another_site_cannot_post_a_form_for_a_logged_in_browser(tab, gateway, provider, serve):
    provider.reply(exception(1010))
    gateway.ask()
    fields = f'<input name="id" value="{gateway.harvests()[0].id}"><button name="action" value="forget">Go</button>'

    def other_site(_, start):  # on another port of the same host, so the browser does send the cookie
        start("200 OK", [("Content-Type", "text/html")])
        return [f'<form method="post" action="{gateway.root}/console/harvests">{fields}</form>'.encode()]

    other = tab.context.new_page()
    other.goto(serve(other_site))
    use(other, "Go")
    assert "did not come from this console" in shown(other) and len(gateway.harvests()) == 1


def test_nothing_is_shown_or_done_without_a_login(gateway):
    rules = [rule for rule in create_app(Console(gateway.core)).url_map.iter_rules() if "/console/" in rule.rule]
    answers = {
        (rule.rule.removeprefix("/console/"), httpx.request(method, gateway.root + rule.rule).headers.get("Location"))
        for rule in rules
        for method in rule.methods & {"GET", "POST"}
    }
    assert len(rules) > 12
    assert {page for page, location in answers if not (location or "").startswith("login")} == {"login", "style.css"}


def test_a_password_replaces_the_token_and_a_new_one_ends_every_login(local_site, provider):
    local_site.configure(provider.url, '[console]\npassword = "first one"')
    gateway = local_site.serve()
    assert gateway.process.stdout.readline() == f"{gateway.root}/console/\n"
    with gateway.console() as client:
        assert "Log in" in client.get("?token=first one").text
        assert "Overview" in client.post("login", data={"password": "first one", "csrf": client.csrf("login")}).text
        local_site.configure(provider.url, '[console]\npassword = "second one"')
        eventually(lambda: urlsplit(str(client.get("try").url)).query == "next=try")


def test_wrong_passwords_are_slowed_and_a_login_leads_only_to_the_console(gateway):
    with gateway.console() as client:
        form = {"csrf": client.csrf("login"), "next": "//elsewhere.example/"}
        assert [client.post("login", data=form | {"password": "no"}).status_code for _ in range(6)] == [403] * 5 + [429]
        gateway.core.clock.advance(3)
        assert (
            client.post("login", data=form | {"password": gateway.token}, follow_redirects=False).headers["Location"]
            == "./"
        )


def test_only_a_login_may_upload_a_large_file(gateway):
    files = {"soap": translated(GOOD).body, "json": as_bytes(GOOD) + b" " * 9 * 2**20}
    with gateway.console(gateway.token) as client:
        assert "agree on 3 counts" in client.post("compare", data={"csrf": client.csrf()}, files=files).text
    with gateway.connect() as connection:
        connection.sendall(
            b"POST /console/compare HTTP/1.1\r\nCookie: sushi-bridge=x\r\nContent-Length: 9999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(100)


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


def test_an_answer_from_two_replies_is_compared_with_each(gateway, provider):
    provider.reply(GOOD)
    gateway.ask(end="2025-02")
    exchange = gateway.post(soap()).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:
        assert "demo, for 2025-01 to 2025-02" in client.get("exchange", params={"id": exchange}).text
        for reply, counts in ((0, "2 counts"), (1, "1 count")):
            form = {"id": exchange, "member": reply, "csrf": client.csrf()}
            assert f"agree on {counts}" in client.post("compare", data=form).text


def test_each_member_of_a_consortium_can_be_compared(gateway, provider):
    provider.reply([{"Customer_ID": "a"}, {"Customer_ID": "b"}], path="/r51/members")
    provider.reply(GOOD)
    provider.reply(report51(item51(), item51(Title="Other")))
    exchange = gateway.post(soap("CR1")).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:
        for member, counts in ((0, 3), (1, 6)):
            assert (
                f"agree on {counts} "
                in client.post("compare", data={"id": exchange, "member": member, "csrf": client.csrf()}).text
            )


def test_accounts_whose_id_is_a_secret_keep_their_own_rows(gateway, provider):
    provider.reply(GOOD)
    provider.reply(exception(2010))
    for each in ("sesame-1", "sesame-2"):
        gateway.ask(customer=each, requestor=each)
    with gateway.console(gateway.token) as client:
        grid = client.get("harvests").text.partition("<tbody>")[2].partition("<tbody>")[2]
    assert (grid.count('title="usage"'), grid.count('title="failed"'), grid.count("sesame")) == (3, 3, 0)


def test_an_empty_reply_to_the_plain_request_is_compared_as_no_usage(gateway, provider):
    provider.reply(report51(exceptions=[exception(3060)]))
    exchange = gateway.post(soap()).headers["X-Exchange-ID"]
    with gateway.console(gateway.token) as client:
        assert (
            "Both sides say that there was no usage"
            in client.post("compare", data={"id": exchange, "csrf": client.csrf()}).text
        )
