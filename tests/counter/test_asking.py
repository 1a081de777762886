"""What the gateway sends to a provider, and how it bounds the call."""

import gzip
import logging
import socket
import ssl
import time
from datetime import date
from urllib.parse import quote

import pytest
import trustme

from replies import COUNTS, exception, item5, item51, report5, report51, report_list, row
from support import REPORTS, ScriptedProvider, as_bytes
from sushi_bridge.providers import transport
from sushi_bridge.providers.addresses import redirect_objection

METRICS = "Limit_Exceeded|No_License|Total_Item_Requests|Unique_Title_Requests"
R5 = "/reports/tr"
R51 = "/r51/reports/tr"


def test_a_release_51_call(start_gateway, provider):
    provider.reply(report51(item51()))
    start_gateway(provider.url, api_key="k&y", platform="Site").ask("JR1GOA", customer="a&b=c")
    seen = provider.seen[0]
    assert seen.query == {
        "customer_id": "a&b=c",
        "requestor_id": "req-1",
        "api_key": "k&y",
        "platform": "Site",
        "begin_date": "2025-01-01",
        "end_date": "2025-03-31",
        "metric_type": METRICS,
        "attributes_to_show": "Access_Type|Access_Method",
    }
    assert "Access_Type%7CAccess_Method" in seen.target
    assert seen.headers["Accept"] == "application/json"
    assert seen.headers["User-Agent"].startswith("sushi-bridge/") and " " not in seen.headers["User-Agent"]


def test_a_release_5_call_sends_no_empty_credentials(start_gateway, provider):
    start_gateway(provider.url, release="5", full_dates=False).ask("BR2", requestor="")
    seen = provider.seen[0]
    assert seen.path == R5
    assert seen.query == {
        "customer_id": "demo",
        "begin_date": "2025-01",
        "end_date": "2025-03",
        "metric_type": METRICS,
        "attributes_to_show": "Data_Type|Section_Type|Access_Type|Access_Method",
    }


def test_a_configured_requestor_id_is_used_and_not_echoed(start_gateway, provider):
    response = start_gateway(provider.url, requestor_id="configured").ask()
    assert provider.seen[0].query["requestor_id"] == "configured"
    assert b"configured" not in response.body


@pytest.mark.parametrize("report", REPORTS)
def test_both_releases_of_the_mock_accept_every_parameter_and_agree(start_gateway, mock_url, report):
    old, new = (start_gateway(mock_url, release=release).ask(report) for release in ("5", "5.1"))
    assert old.numbers == new.numbers == []
    if report == "BR2":  # only Release 5 can leave out whole-book downloads
        assert old.cells.items() < new.cells.items()
    else:
        assert old.cells == new.cells


@pytest.mark.parametrize(
    ("pasted", "base"),
    [
        *(("/c" + tail, "/c") for tail in ("", "/", "/r51", "/r51/", "/reports", "/status", "/r51/reports/tr_j1")),
        ("/c/r5", "/c/r5"),
        ("/c/v5/reports/", "/c/v5"),
    ],
)
def test_pasted_urls(start_gateway, provider, pasted, base):
    assert start_gateway(provider.url + pasted).ask().error == 3000
    assert provider.paths[0] == base + R51 and base + R5 in provider.paths


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"<html/>", 404), (exception(3010), 404), (exception(3000), 200), (b"<html/>", 200), ({"message": "No"}, 403)],
)
def test_auto_finds_release_5(gateway, provider, body, status):
    provider.reply(body, status)
    provider.reply(report5(item5()), path=R5)
    assert gateway.ask().by_month == COUNTS


def test_release_51_is_still_tried_first(gateway, provider):
    provider.reply(report5(item5()), path=R5)
    assert gateway.ask().by_month == gateway.ask(customer="other").by_month == COUNTS
    assert [path for path in provider.paths if path.endswith("/tr")] == [R51, R5, R51, R5]


def test_a_customer_without_usage_in_a_remembered_release_5_is_asked_in_51(gateway, provider):
    provider.reply(b"", 404)
    provider.reply(report51(item51()))
    provider.reply(report5(item5()), path=R5)
    provider.reply(report5(), path=R5)
    assert gateway.ask().by_month == gateway.ask(customer="moved").by_month == COUNTS


@pytest.mark.parametrize(
    ("body", "status", "number"),
    [(b"", 500, 1000), (b"", 404, 1000), (b"", 503, 1010), (exception(2020), 401, 2020), (b'{"Report_H', 200, 1000)],
)
def test_once_release_51_has_answered_its_failure_is_not_hidden_by_release_5(gateway, provider, body, status, number):
    provider.reply(report51(item51()))
    provider.reply(body, status)
    provider.reply(report5(item5({"2025-04": 1})), path=R5)
    gateway.ask()
    assert gateway.ask(begin="2025-04", end="2025-04").error == number
    assert (len(provider.asked), R5 in provider.paths) == (2, False)


def test_an_empty_release_5_does_not_turn_a_refusal_into_no_usage(gateway, provider):
    provider.reply(b"", 401)
    provider.reply(report5(exceptions=[exception(3030)]), path=R5)
    assert gateway.ask().error == 2000


def test_the_release_is_told_by_shape_and_not_by_path(gateway, provider):
    provider.reply(report5(item5(), Release="5.1"))
    assert gateway.ask().by_month == COUNTS


def test_the_current_month_is_not_asked_for(start_gateway, provider):
    provider.reply(report51(item51(row(COUNTS | {"2025-04": 1}))))
    response = start_gateway(provider.url, today=date(2025, 4, 20)).ask(end="2025-12-31")
    assert provider.seen[0].query["end_date"] == "2025-03-31"
    assert (response.by_month, response.numbers) == (COUNTS, [3031])
    assert "2025-04 to 2025-12" in response.data


def test_the_window_is_fetched_only_for_an_empty_end_and_is_remembered(start_gateway, provider):
    gateway = start_gateway(provider.url, release="5.1")
    provider.reply(report51(item51(), filters={"End_Date": "2025-04-30"}))
    provider.reply(report_list("2025-01", "2025-03"), path="/r51/reports")
    assert (gateway.ask(customer="whole").numbers, provider.paths) == ([], [R51])
    assert gateway.ask(end="2025-04").numbers == [3031]
    provider.replace(report51())
    assert gateway.ask(begin="2024-12", end="2025-03").numbers == [3032]
    assert provider.paths.count("/r51/reports") == 1
    gateway.ask(end="2025-04-30", customer="other")
    assert [seen.query for seen in provider.seen if seen.path == "/r51/reports"][1:] == [
        {"customer_id": "other", "requestor_id": "req-1"}
    ]


@pytest.mark.parametrize("body", [b"", b"[", [7, None], exception(1000)])
def test_an_unreadable_window_is_no_evidence(gateway, provider, body):
    provider.reply(report51())
    provider.reply(body, path="/r51/reports")
    assert gateway.ask().error == 3031


@pytest.mark.parametrize("code", [3050, 3060, 3061, 3062, 3063])
def test_a_refused_parameter_is_followed_by_one_plain_request(start_gateway, provider, code):
    provider.reply(report51(exceptions=[exception(code)]))
    provider.reply(report51(item51(row(), row(Access_Method="TDM"))))
    response = start_gateway(provider.url, api_key="k").ask()
    assert (response.by_month, response.numbers) == (COUNTS, [])
    assert set(provider.asked[1].query) == {"customer_id", "requestor_id", "api_key", "begin_date", "end_date"}


@pytest.mark.parametrize(
    ("second", "number"),
    [
        (report51(exceptions=[exception(3060)]), 3030),
        (exception(3060), 1000),
        (report51(item51(row(Access_Method=None, Data_Type=None))), 3000),
    ],
)
def test_what_the_plain_request_can_end_in(gateway, provider, second, number):
    provider.reply(exception(3060), 400)
    provider.reply(second)
    assert gateway.ask().error == number


def test_a_standard_view_in_place_of_the_report_is_1000(gateway, provider):
    provider.reply(report51(item51(), Report_ID="TR_J1"))
    response = gateway.ask()
    assert response.error == 1000 and "TR_J1" in response.data


def test_cookies_do_not_pass_between_requests(gateway, provider):
    provider.reply(report51(item51()), headers={"Set-Cookie": "customer=first"})
    gateway.ask(customer="first"), gateway.ask(customer="second")
    assert "Cookie" not in provider.seen[1].headers


def test_redirects_are_followed(gateway, provider):
    provider.reply(b"", 302, {"Location": "/moved"})
    provider.reply(gzip.compress(as_bytes(report51(item51()))), headers={"Content-Encoding": "gzip"}, path="/moved")
    assert gateway.ask().by_month == COUNTS


@pytest.mark.parametrize(
    ("old", "new", "objection"),
    [
        ("https://8.8.8.8/", "https://9.9.9.9/", ""),
        ("https://10.0.0.1/", "https://10.0.0.2/", ""),
        ("https://8.8.8.8/", "http://8.8.8.8/", "from https to http"),
        ("http://127.0.0.1/", "http://8.8.8.8/", "to plain http"),
        *(
            ("https://8.8.8.8/", f"https://{host}/", "to a private one")
            for host in ("10.0.0.1", "localhost", "[::1]", "[::ffff:127.0.0.1]", "2130706433", "169.254.0.7")
        ),
    ],
)
def test_which_redirects_are_refused(old, new, objection):
    """Only the rule is run: nothing connects to these addresses."""
    found = redirect_objection(old, new, allow_http=False)
    assert objection in found and bool(found) == bool(objection)


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def tls_provider(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    transport._client.cache_clear()
    with ScriptedProvider(context) as scripted:
        yield scripted
    transport._client.cache_clear()


def test_an_unknown_certificate_is_1000(start_gateway, tls_provider):
    response = start_gateway(tls_provider.url).ask()
    assert (response.error, tls_provider.seen) == (1000, [])
    assert "CERTIFICATE_VERIFY_FAILED" in response.data


def test_https_works_and_is_never_left_for_http(start_gateway, tls_provider, provider, authority, monkeypatch):
    tls_provider.reply(report51(item51()))
    tls_provider.reply(b"", 301, {"Location": provider.url + R51})
    with authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        gateway = start_gateway(tls_provider.url)
        assert gateway.ask().by_month == COUNTS
    assert "from https to http" in gateway.ask(customer="other").data
    assert provider.seen == []


def test_no_connection_is_1000(start_gateway):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        response = start_gateway(f"http://127.0.0.1:{unused.getsockname()[1]}").ask()
    assert response.error == 1000 and "Connecting" in response.data


def trickle(start):
    def write(out):
        out.write(start)
        for _ in range(800):  # longer than the test client waits
            time.sleep(0.05)
            out.write(b" ")

    return write


FAILURES = {
    "silence": ([lambda out: time.sleep(40)], "within 0.5 seconds"),
    "trickled headers": ([trickle(b"HTTP/1.1 200 OK\r\nX:")], "within 0.5 seconds"),
    "trickled body": ([trickle(b"HTTP/1.1 200 OK\r\n\r\n" + as_bytes(report51()))], "within 0.5 seconds"),
    "hang-up": ([lambda out: None], "Reading from"),
    "short body": ([as_bytes(report51()), 200, {"Content-Length": 9999}], "Reading from"),
    "bad gzip": ([b"{}", 200, {"Content-Encoding": "gzip"}], "Reading from"),
    "redirect loop": ([b"", 307, {"Location": R51}], "more than 5 times"),
    "redirect to nowhere": ([b"", 302, {"Location": "http://127.0.0.1:x/"}], "failed"),
    "announced too large": ([b"", 200, {"Content-Length": 2**21}], "limit of 1 MiB"),
    "too large once inflated": ([gzip.compress(b" " * 2**21), 200, {"Content-Encoding": "gzip"}], "limit of 1 MiB"),
    "compressed twice": ([b"", 200, {"Content-Encoding": "gzip, gzip"}], "not asked for"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_call_is_1000_with_its_cause(start_gateway, provider, name):
    reply, cause = FAILURES[name]
    provider.reply(*reply)
    seconds = 0.5 if "seconds" in cause else 20
    response = start_gateway(provider.url, harvest={"call_seconds": seconds, "max_reply_mib": 1}).ask()
    assert response.error == 1000
    assert cause in response.data


@pytest.mark.parametrize("code", [0, 7, 2020])
def test_secrets_reach_neither_the_client_nor_the_log(start_gateway, provider, caplog, code):
    caplog.set_level(logging.DEBUG)
    key, configured, sent = "sesame key/+1", "sesame@lib.example", "sesame-of-client"
    echo = f"{key} ?api_key={quote(key, safe='')}&requestor_id={quote(configured)} {sent}"
    told = exception(code, echo, Help_URL=f"https://p.example/?key={quote(key)}")
    provider.reply(report51(item51(), exceptions=[told]))
    response = start_gateway(provider.url, api_key=key, requestor_id=configured).ask(requestor=sent)
    assert response.body.count(b"sesame") == 1  # the echo of what the client sent
    assert "api_key=***" in caplog.text
    assert "sesame" not in caplog.text
