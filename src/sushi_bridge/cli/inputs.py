"""Checking what several commands take."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from sushi_bridge.cli import Unusable
from sushi_bridge.counter.addresses import exposes_credentials
from sushi_bridge.model.request import Filters
from sushi_bridge.model.text import fold
from sushi_bridge.model.vocabulary import ATTRIBUTES


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def check_url(url: str, name: str, *, allow_http: bool) -> None:
    """The messages give its `name` and never the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        if not (is_url(url) and parts.hostname) or parts.port == 0:
            raise ValueError
    except ValueError:
        raise Unusable(f"{name}: expected one that starts with http:// or https://, and has a host") from None
    if exposes_credentials(url) and not allow_http:
        raise Unusable(f"{name}: http would send the credentials unencrypted. Use https, or add --allow-http")


def assumptions(given: list[str]) -> Filters:
    names = {fold(name): name for name in ATTRIBUTES}
    pairs = [text.partition("=") for text in given]
    if any(fold(name) not in names or not value for name, _, value in pairs):
        raise Unusable(f"--assume: expected NAME=VALUE, where NAME is one of {', '.join(ATTRIBUTES)}")
    return {names[fold(name)]: frozenset([value]) for name, _, value in pairs}


@contextmanager
def listening(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unusable(f"cannot listen on {host}, port {port}: {error.strerror}") from None
