"""Logging in, and keeping other sites from using a login."""

import hmac
import math
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from flask import Blueprint, Flask, Request, abort, current_app, redirect, render_template, request, session
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue

from sushi_bridge.access.throttles import Failures
from sushi_bridge.model.login import is_same
from sushi_bridge.store.database import StoreError
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import Console, bridge, console, given, link

views = Blueprint("login", __name__)


class _Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure or (
            incoming.origin(bridge().config()).by_proxy and request.headers.get("X-Forwarded-Proto") == "https"
        )

    def get_cookie_path(self, app: Flask) -> str:
        return None  # type: ignore[return-value]  # the browser then takes the console's own folder


def keep_sessions(app: Flask, site: Console) -> None:
    app.secret_key = secrets.token_hex(32)
    with suppress(StoreError):  # so that a login holds at every gateway
        app.secret_key = site.bridge.database.keys.name("console")
    app.session_interface = _Sessions()
    app.config.update(
        SESSION_COOKIE_NAME="sushi-bridge",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(hours=12),
    )
    app.extensions["login failures"] = Failures(site.bridge.clock)


def _proof(app: Flask) -> str:
    """A new password ends every login."""
    return hmac.new(str(app.secret_key).encode(), app.extensions["console"].password.encode(), "sha256").hexdigest()


def is_logged_in(app: Flask, headers: Mapping[str, str]) -> bool:
    """For the server, which asks before it takes a large upload."""
    if "sushi-bridge=" not in headers.get("COOKIE", ""):
        return False
    found = app.session_interface.open_session(app, Request({"HTTP_COOKIE": headers["COOKIE"]}))
    return bool(found and _is_login(app, found))


def _is_login(app: Flask, cookie: Mapping[str, Any]) -> bool:
    """By its own date: each message for the user signs the cookie anew."""
    age = time.time() - cookie.get("since", 0)
    return age < app.permanent_session_lifetime.total_seconds() and is_same(cookie.get("proof", ""), _proof(app))


def csrf_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe(16)))


def require_login() -> ResponseReturnValue | None:
    page = request.path.rpartition("/")[2]
    if page == "" and "token" in request.args and not bridge().config().console.password:
        return _attempt(request.args["token"])
    if page not in ("login", "style.css") and not _is_login(current_app, session):
        wanted = request.full_path.removeprefix("/console/").rstrip("?") if request.method == "GET" else ""
        return redirect(link("login", next=wanted), 303)
    if request.method == "POST" and not is_same(request.form.get("csrf", ""), csrf_token()):
        abort(403, "The form did not come from this console, or has expired. Open its page again.")
    return None


@views.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    return _attempt(request.form.get("password", "")) if request.method == "POST" else _form("", 200)


def _attempt(password: str) -> ResponseReturnValue:
    failures: Failures = current_app.extensions["login failures"]
    party = incoming.origin(bridge().config()).party
    if seconds := failures.seconds_barred(party):
        return _form(f"Too many failures. Try again in {math.ceil(seconds)} seconds.", 429)
    if not is_same(password.strip(), console().password):
        failures.add(party)
        return _form("That is not right.", 403)
    session.clear()
    session.update(proof=_proof(current_app), since=time.time())
    wanted = given("next")
    return redirect(wanted if re.fullmatch(r"[a-z]+(\?\S*)?", wanted) else "./", 303)


def _form(problem: str, status: int) -> ResponseReturnValue:
    has_password = bool(bridge().config().console.password)
    return render_template("console/login.html", problem=problem, has_password=has_password, next=given("next")), status


@views.post("/logout")
def logout() -> ResponseReturnValue:
    session.clear()
    return redirect("login", 303)
