"""Answering a GET of a SUSHI URL."""

from collections.abc import Mapping
from typing import NamedTuple

from sushi_bridge.formats.sushi.contract.documents import wsdl
from sushi_bridge.formats.sushi.contract.models import WSDL_EDITIONS
from sushi_bridge.formats.sushi.requests import Dialect


class Description(NamedTuple):
    body: bytes
    status: int = 200
    content_type: str = "text/plain; charset=utf-8"


def description(query: Mapping[str, str], address: str) -> Description:
    """`address` is where the WSDL tells clients to post."""
    if "wsdl" not in map(str.lower, query):
        return Description(b"POST a SUSHI ReportRequest to this URL, or add ?wsdl for its description.\n")
    if not (edition := WSDL_EDITIONS.get(query.get("release", "4"))):
        return Description(b"Expected release=4, release=3 or, for SUSHI 1.0, release=2.\n", 404)
    return Description(wsdl(address, edition), content_type=Dialect().content_type)
