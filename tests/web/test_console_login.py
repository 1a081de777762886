"""Logging in to the console, and what needs a login."""

from urllib.parse import urlsplit

import httpx

from browsing import shown, use
from replies import exception
from support import eventually
from sushi_bridge.web.app import create_app
from sushi_bridge.web.console import Console


def test_another_site_cannot_post_a_form_for_a_logged_in_browser(tab, gateway, provider, serve):
    provider.reply(exception(1010))
    gateway.ask()
    fields = f'<input name="id" value="{gateway.harvests()[0].id}"><button>Go</button>'

    def other_site(_, start):  # on another port of the same host, so the browser does send the cookie
        start("200 OK", [("Content-Type", "text/html")])
        return [f'<form method="post" action="{gateway.root}/console/forget">{fields}</form>'.encode()]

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
