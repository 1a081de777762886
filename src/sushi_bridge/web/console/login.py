"""Logging in and out, and keeping other sites from using a login."""

import math
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Blueprint, abort, current_app, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from sushi_bridge.access import console_links
from sushi_bridge.access.throttles import Failures
from sushi_bridge.model.login import is_same
from sushi_bridge.store import StoreError
from sushi_bridge.web import incoming
from sushi_bridge.web.console import sessions
from sushi_bridge.web.console.pages import console, gateway, given, link

_OPEN_PAGES = ("login", "style.css")

views = Blueprint("login", __name__)


def csrf_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe(16)))


@contextmanager
def _needing_the_store() -> Iterator[None]:
    """The cause is left out, because it may name the database to someone who is not logged in."""
    try:
        yield
    except StoreError:
        abort(503, "The store cannot be used just now, so you were not logged in or out. The gateway's log says why.")


@_needing_the_store()
def require_login() -> ResponseReturnValue | None:
    page = request.path.rpartition("/")[2]
    # Only GET, so that a program which checks links with HEAD does not use one up.
    if page == "" and request.method == "GET" and "token" in request.args and not console().password:
        return _attempt(request.args["token"])
    if page not in _OPEN_PAGES and not sessions.is_logged_in():
        wanted = request.full_path.removeprefix("/console/").rstrip("?") if request.method == "GET" else ""
        return redirect(link("login", next=wanted), 303)
    if request.method == "POST" and not is_same(request.form.get("csrf", ""), csrf_token()):
        abort(403, "The form did not come from this console, or has expired. Open its page again.")
    return None


@views.route("/login", methods=["GET", "POST"])
@_needing_the_store()
def login() -> ResponseReturnValue:
    if request.method == "POST":
        return _attempt(request.form.get("password", ""))
    return _form("", 200)


@views.post("/logout")
@_needing_the_store()
def logout() -> ResponseReturnValue:
    sessions.end()
    return redirect("login", 303)


def _attempt(secret: str) -> ResponseReturnValue:
    failures: Failures = current_app.extensions["login failures"]
    party = incoming.origin(gateway().config()).party
    if seconds := failures.seconds_barred(party):
        return _form(f"Too many failures. Try again in {math.ceil(seconds)} seconds.", 429)
    login_id = _login_id_for(secret.strip())
    if login_id and sessions.start(login_id):
        return _onward()
    failures.add(party)
    if console().password:
        return _form("That is not right.", 403)
    if sessions.is_logged_in():  # People open the same link again to get back to the console.
        return _onward()
    return _form("That token is wrong, has been used or has expired.", 403)


def _login_id_for(secret: str) -> str | None:
    """The ID of the login that a password or token may start."""
    site = console()
    reusable = site.password or site.reusable_token
    if reusable and is_same(secret, reusable):
        return console_links.new_login_id()
    if site.password:
        return None
    return console_links.login_id_in(site.signing_key, secret)


def _onward() -> ResponseReturnValue:
    wanted = given("next")
    if re.fullmatch(r"[a-z]+(\?\S*)?", wanted):
        return redirect(wanted, 303)
    return redirect("./", 303)


def _form(problem: str, status: int) -> ResponseReturnValue:
    has_password = bool(console().password)
    return render_template("console/login.html", problem=problem, has_password=has_password, next=given("next")), status
