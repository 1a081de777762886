"""A message laid out and highlighted. It may be cut anywhere, so it is indented without being parsed."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from flask import Response
from markupsafe import Markup, escape

from sushi_bridge.compare.html import STYLESHEET

SHOWN_BYTES = 12_000
_DEEPEST = 20
_XML_LINES = re.compile(r"<[^<>/?!][^<>]*(?<!/)>[^<]*</[^<>]*>|<[^<>]*>?|[^<]+")
_JSON_LINES = re.compile(r'[\]}]\s*,?|(?:"(?:[^"\\]|\\.)*+"?|[^"\[\]{},])*+[\[{,]?')


class Shown(NamedTuple):
    html: Markup
    size: int  # of the whole
    is_shortened: bool


def shown(start: bytes, size: int) -> Shown:
    from pygments import highlight  # here, as the gateway may never need it
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import JsonLexer, XmlLexer

    text = start[:SHOWN_BYTES].decode(errors="replace").lstrip("\ufeff \t\r\n")
    is_shortened = size > SHOWN_BYTES or text.endswith("...")
    if not text.startswith(("<", "{", "[")):
        return Shown(escape(text), size, is_shortened)
    lexer, lines = (XmlLexer(), _xml_lines(text)) if text.startswith("<") else (JsonLexer(), _json_lines(text))
    return Shown(Markup(highlight(_indented(lines), lexer, HtmlFormatter(nowrap=True))), size, is_shortened)


def _xml_lines(text: str) -> Iterator[tuple[str, int]]:
    """Each with how it changes the depth."""
    for line in map(str.strip, _XML_LINES.findall(text)):
        opens = re.fullmatch(r"<[^<>/?!][^<>]*(?<!/)>", line)
        yield line, -1 if line.startswith("</") else bool(opens)


def _json_lines(text: str) -> Iterator[tuple[str, int]]:
    for line in map(str.strip, _JSON_LINES.findall(text)):
        yield line, -1 if line.startswith(("]", "}")) else line.endswith(("[", "{"))


def _indented(lines: Iterator[tuple[str, int]]) -> str:
    depth, out = 0, []
    for line, change in lines:
        out += ["  " * min(depth + min(change, 0), _DEEPEST) + line] if line else []
        depth = max(0, depth + change)
    return "\n".join(out)


def stylesheet() -> Response:
    return Response(_styles(), mimetype="text/css")


@cache
def _styles() -> bytes:
    return files(__package__).joinpath("static/console.css").read_bytes() + STYLESHEET.read_bytes()
