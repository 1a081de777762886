"""Proxy and certificate variables, and what a provider sends in its headers."""

import os
import subprocess

import pytest

from replies import COUNTS, item51, report51
from support import ScriptedProvider
from sushi_bridge.model.notices import Refusal
from sushi_bridge.providers.addresses import proxy_for

GOOD = report51(item51())
DATES = ["--customer-id", "demo", "--begin", "2025-01", "--end", "2025-02"]
PROXY, OWN = "http://proxy.example:3128", "http://own.example:3128"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def serve_with(site, monkeypatch, **variables):
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        return site.serve()


@pytest.mark.parametrize("name", ["HTTP_PROXY", "all_proxy"])
def test_a_loopback_call_never_goes_to_a_proxy(local_site, provider, monkeypatch, name):
    provider.reply(GOOD)
    with ScriptedProvider() as proxy:
        local_site.configure(provider.url, f'api_key = "a-secret-key"\n[harvest]\nproxy = "{proxy.url}"')
        assert serve_with(local_site, monkeypatch, **{name: proxy.url}).ask().by_month == COUNTS
        assert not proxy.seen


def test_fetch_does_not_send_a_loopback_request_to_a_proxy(local_site, provider, mock_url):
    command = local_site.command("fetch", mock_url.replace("counter", "sushi"), "--report", "JR1", *DATES)[:-2]
    ended = subprocess.run(command, env=os.environ | {"HTTP_PROXY": provider.url}, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("", "https://sushi.example/", False),
        ("example", "https://sushi.example/", True),
        ("other.test, .SUSHI.example", "https://api.sushi.example/", True),
        ("shi.example", "https://sushi.example/", False),
        ("sushi.example:8443", "https://sushi.example:8443/", True),
        ("sushi.example:8443", "https://sushi.example/", False),
        ("2001:db8::/32", "https://[2001:db8::7]/", True),
        ("2001:db8::/32", "https://sushi.example/", False),
        ("192.0.2.0/24", "https://192.0.2.7/", True),
        ("*", "https://sushi.example/", True),
    ],
)
def test_no_proxy_holds_for_the_environments_proxy_and_the_configured_one(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(url, ""), proxy_for(url, OWN)) == (("", "") if is_direct else (PROXY, OWN))


def test_a_socks_proxy_is_named_where_it_would_be_used(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://user:hidden@proxy.example")
    with pytest.raises(Refusal) as refused:
        proxy_for("https://sushi.example/", "")
    assert refused.value.notice.data == "ALL_PROXY in the environment must name an http or https proxy."


ODD = [{"NO_PROXY": "fd00::/8,::1"}, {"ALL_PROXY": "socks5://127.0.0.1:1"}]


@pytest.mark.parametrize("variables", ODD)
def test_odd_proxy_variables_do_not_stop_a_gateway(local_site, provider, monkeypatch, variables):
    provider.reply(GOOD)
    local_site.configure(provider.url)
    assert serve_with(local_site, monkeypatch, **variables).ask().by_month == COUNTS


@pytest.mark.parametrize("variables", [*ODD, {"SSL_CERT_FILE": "missing.pem"}])
@pytest.mark.parametrize("command", ["config check", "fetch", "check"])
def test_a_command_works_or_names_the_variable(local_site, mock_url, variables, command):
    local_site.configure(mock_url, "[providers.p.accounts.demo]")
    # The mock's clock stands in 2025, so the months that its Release 5.1 lists would be late.
    briefly = ["--release", "5", "--quick", "--month", "2025-03", "--pause", 0]
    arguments = {
        "config check": local_site.command("config", "check", "--connect"),
        "fetch": local_site.command("fetch", mock_url.replace("counter", "sushi"), "--report", "JR1", *DATES)[:-2],
        "check": local_site.command("check", mock_url, *DATES[:2], *briefly)[:-2],
    }
    ended = subprocess.run(arguments[command], env=os.environ | variables, capture_output=True, text=True)
    said = ended.stdout + ended.stderr
    assert "Traceback" not in said and (ended.returncode == 0 or all(name in said for name in variables)), said


def test_a_missing_certificate_file_is_named_by_the_gateway(local_site, provider):
    local_site.configure(provider.url)
    ended = subprocess.run(
        local_site.command("serve", "--port", 0),
        env=os.environ | {"SSL_CERT_FILE": "missing.pem"},
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert ended.returncode == 2 and ended.stderr.count("\n") == 1 and "SSL_CERT_FILE" in ended.stderr


@pytest.mark.parametrize("encoding", ["Secret-KEY-123", "gzip, Secret-KEY-123"])
def test_a_key_that_is_echoed_in_content_encoding_reaches_nobody(local_site, provider, encoding):
    provider.reply(b"\x00 unreadable", headers={"Content-Encoding": encoding})
    local_site.configure(provider.url, 'api_key = "Secret-KEY-123"')
    response = local_site.serve().ask()
    assert response.error == 1000
    assert "secret-key" not in f"{response.body} {local_site.log} {local_site.harvests()}".lower()
