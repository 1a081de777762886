"""Logins to the console and its one-time links, on gateways that run as real processes."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from replies import exception
from support import eventually
from sushi_bridge.model.times import HOUR

PASSWORD = "sesame-console"
WITH_PASSWORD = f'[console]\npassword = "{PASSWORD}"'


def printed_link(gateway):
    return gateway.process.stdout.readline().strip()


def new_link(site, gateway):
    return site.run("console-link", "--url", gateway.root).stdout.strip()


def logs_in(link):
    """In a browser that has no cookie."""
    return "<h1>Overview" in httpx.get(link, follow_redirects=True, timeout=30).text


def log_in(client):
    return client.post("login", data={"password": PASSWORD, "csrf": client.csrf("login")})


def log_out(client):
    return client.post("logout", data={"csrf": client.csrf()})


def cookie_of(client):
    return f"sushi-bridge={client.cookies['sushi-bridge']}"


def opens(gateway, cookie):
    return httpx.get(f"{gateway.root}/console/try", headers={"Cookie": cookie}, timeout=30).status_code == 200


def takes_an_upload(gateway, cookie):
    head = f"POST /console/compare HTTP/1.1\r\nCookie: {cookie}\r\nContent-Length: 9999999\r\n\r\n"
    with gateway.connect() as connection:
        connection.sendall(head.encode())
        connection.shutdown(socket.SHUT_WR)
        return b" 413 " not in connection.makefile("rb").read()


def test_logging_out_ends_the_login_on_every_gateway_and_after_a_restart(site, provider):
    provider.reply(exception(1010), 503)
    site.configure(provider.url, WITH_PASSWORD)
    first, second = site.serve(), site.serve()
    first.ask()
    with first.console() as leaving, first.console() as staying:
        log_in(leaving)
        log_in(staying)
        forget = {"id": site.last_harvest().id, "action": "forget", "csrf": leaving.csrf()}
        ended, other = cookie_of(leaving), cookie_of(staying)
        assert opens(second, ended) and takes_an_upload(first, ended)
        log_out(leaving)
    assert not takes_an_upload(first, ended)
    first.process.kill()
    for gateway in (second, site.serve()):
        httpx.post(f"{gateway.root}/console/harvests", data=forget, headers={"Cookie": ended})
        assert not opens(gateway, ended) and not takes_an_upload(gateway, ended)
        assert opens(gateway, other) and takes_an_upload(gateway, other)
    assert site.last_harvest().id == forget["id"]


def test_logging_in_again_ends_the_browsers_earlier_login(local_site, provider):
    local_site.configure(provider.url, WITH_PASSWORD)
    gateway = local_site.serve()
    with gateway.console() as client:
        log_in(client)
        earlier = cookie_of(client)
        log_in(client)
        assert opens(gateway, cookie_of(client)) and not opens(gateway, earlier)


def test_a_login_lasts_twelve_hours_and_then_leaves_the_store(local_site, provider):
    local_site.configure(provider.url, WITH_PASSWORD)
    gateway = local_site.serve()
    with gateway.console() as client:
        log_in(client)
        local_site.advance(11 * HOUR)
        assert opens(gateway, cookie_of(client))
        local_site.advance(2 * HOUR)
        assert not opens(gateway, cookie_of(client))
        log_in(client)
    with closing(sqlite3.connect(local_site.folder / "state/store.sqlite3")) as store:
        assert store.execute("SELECT count(*) FROM console_logins").fetchone() == (1,)


def test_the_printed_link_works_once_on_all_gateways_together(site, provider):
    site.configure(provider.url)
    first, second = site.serve(), site.serve()
    link = printed_link(first)
    at_second = link.replace(first.root, second.root)
    httpx.head(link)
    with second.console() as client:
        assert "<h1>Overview" in client.get(at_second).text
        assert not logs_in(link) and not logs_in(at_second)
        assert "<h1>Overview" in client.get(at_second).text, "the browser that used it is still logged in"
        log_out(client)
        assert "has been used" in client.get(at_second).text
    assert link.partition("token=")[2] not in site.log


def test_a_link_expires_and_the_command_makes_a_new_one(local_site, provider):
    local_site.configure(provider.url)
    gateway = local_site.serve()
    early, late = new_link(local_site, gateway), printed_link(gateway)
    local_site.advance(8 * 60)
    assert logs_in(early)
    local_site.advance(3 * 60)
    start, expires_at, signature = late.rsplit(".", 2)
    for link in (late, f"{start}.{int(expires_at) + 3600}.{signature}", f"{gateway.root}/console/?token="):
        assert httpx.get(link).status_code == 403
    assert logs_in(new_link(local_site, gateway))


def test_a_password_puts_an_end_to_links(local_site, provider):
    local_site.configure(provider.url)
    gateway = local_site.serve()
    token = printed_link(gateway).partition("token=")[2]
    local_site.configure(provider.url, WITH_PASSWORD)
    with gateway.console() as client:
        eventually(lambda: "console-link" not in client.get("login").text)
        assert "<h1>Log in" in client.get("", params={"token": token}).text
        assert client.post("login", data={"password": token, "csrf": client.csrf("login")}).status_code == 403
    done = local_site.run("console-link")
    assert (done.returncode, done.stdout) == (2, "") and "has a password" in done.stderr


def test_the_command_finds_the_address_and_refuses_another_key(local_site, provider, monkeypatch):
    local_site.configure(provider.url)
    assert local_site.run("console-link").stdout.startswith("http://127.0.0.1:8080/console/?token=")
    local_site.configure(provider.url, server='public_url = "https://stats.example/bridge/"')
    assert local_site.run("console-link").stdout.startswith("https://stats.example/bridge/console/?token=")
    assert "--url: expected" in local_site.run("console-link", "--url", "stats.example").stderr
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", "x" * 32)
    done = local_site.run("console-link")
    assert (done.returncode, done.stdout) == (2, "") and "another key" in done.stderr


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_while_the_store_is_away_the_console_stays_closed_and_loses_nothing(site, provider, administer):
    name = site.database_url.rpartition("/")[2]
    site.configure(provider.url)
    first = site.serve()
    with first.console() as client:
        client.get(printed_link(first))
        cookie = cookie_of(client)
    administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    administer("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
    second = site.serve()
    link = printed_link(second)
    for response in (httpx.get(link), httpx.get(f"{first.root}/console/try", headers={"Cookie": cookie})):
        assert response.status_code == 503 and name not in response.text
    assert takes_an_upload(first, cookie), "the server's loop does not ask the store"
    administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    eventually(lambda: opens(second, cookie))
    assert logs_in(link)


def test_a_logout_that_a_locked_store_prevents_says_so_and_can_be_repeated(local_site, provider):
    local_site.configure(provider.url, WITH_PASSWORD)
    gateway = local_site.serve()
    with gateway.console() as client:
        log_in(client)
        cookie = cookie_of(client)
        with closing(sqlite3.connect(local_site.folder / "state/store.sqlite3")) as store:
            store.execute("BEGIN IMMEDIATE")
            response = log_out(client)
        assert response.status_code == 503 and "not logged in or out" in response.text
        log_out(client)
    assert not opens(gateway, cookie)


def test_the_demos_link_works_again_and_again():
    with subprocess.Popen([sys.executable, "-m", "sushi_bridge", "demo"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = next(line for line in demo.stdout if "?token=" in line).split()[-1]
            assert logs_in(link) and logs_in(link)
        finally:
            demo.terminate()
