"""What the console's views share."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar
from urllib.parse import urlencode

from flask import Response, current_app, request

from sushi_bridge.access import console_links
from sushi_bridge.gateway import Gateway
from sushi_bridge.model.text import clean
from sushi_bridge.store.keys import load_keys

T = TypeVar("T")
ROWS = 50


@dataclass(frozen=True)
class Console:
    gateway: Gateway
    config_problem: Callable[[], str] = lambda: ""
    reusable_token: str = field(default="", repr=False)  # Only the demo has one, since it holds nothing real.

    @property
    def password(self) -> str:
        return self.gateway.config().console.password

    @cached_property
    def signing_key(self) -> str:
        """For cookies and links. It comes from the store's key, so every gateway has it, even with the store away."""
        try:
            return console_links.signing_key(load_keys(self.gateway.config().state_dir))
        except OSError:  # The state folder cannot be used, so logins will hold only in this process.
            return secrets.token_hex(32)


def console() -> Console:
    found: Console = current_app.extensions["console"]
    return found


def gateway() -> Gateway:
    return console().gateway


def given(name: str) -> str:
    """A field of the form or of the query."""
    return clean(request.values.get(name, ""))[:1000]


def number_given(name: str, default: int = 1) -> int:
    text = given(name)
    return int(text) if text.isdecimal() and len(text) < 8 else default


def link(page: str, /, **query: object) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value not in ("", None)})
    return f"{page}?{encoded}" if encoded else page


@dataclass(frozen=True)
class Paged(Generic[T]):
    rows: Sequence[T]
    number: int
    has_more: bool


def paged(fetch: Callable[[int, int], Sequence[T]], parameter: str = "page") -> Paged[T]:
    """`fetch` takes a limit and an offset."""
    number = max(1, number_given(parameter))
    rows = fetch(ROWS + 1, (number - 1) * ROWS)
    return Paged(rows[:ROWS], number, len(rows) > ROWS)


def download(chunks: Iterable[bytes], name: str) -> Response:
    response = Response(chunks, mimetype="application/octet-stream")
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response
