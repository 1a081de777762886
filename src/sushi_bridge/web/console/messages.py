"""A message laid out and highlighted. It may be cut anywhere, so it is indented without being parsed."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from flask import Response
from markupsafe import Markup, escape

from sushi_bridge.model.text import SHORT_SECRET, as_text, mask
from sushi_bridge.tools.compare.html import STYLESHEET

SHOWN_BYTES = 12_000
_DEEPEST = 20
_ITEMS = re.compile(r'(?is)"report_?items".*?(?="(report_?header|exceptions?)"|$)')
_XML_LINES = re.compile(r"<[^<>/?!][^<>]*(?<!/)>[^<]*</[^<>]*>|<[^<>]*>?|[^<]+")
_OPENING_TAG = re.compile(r"<[^<>/?!][^<>]*(?<!/)>")
_JSON_LINES = re.compile(r'[\]}]\s*,?|(?:"(?:[^"\\]|\\.)*+"?|[^"\[\]{},])*+[\[{,]?')


class Shown(NamedTuple):
    html: Markup
    size: int  # of the whole
    is_shortened: bool


def masked_reply(body: bytes, echoed: Sequence[str]) -> bytes:
    """Among the items only a long secret is masked, since a short one that matches there is usage."""
    if not echoed:
        return body
    text = as_text(body)
    items = _ITEMS.search(text)
    start, end = items.span() if items else (0, 0)
    long_ones = [secret for secret in echoed if len(secret) >= SHORT_SECRET]
    return (mask(text[:start], echoed) + mask(text[start:end], long_ones) + mask(text[end:], echoed)).encode()


def shown(start: bytes, size: int) -> Shown:
    from pygments import highlight  # It is loaded late, since the gateway may never need it.
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import JsonLexer, XmlLexer

    text = start[:SHOWN_BYTES].decode(errors="replace").lstrip("\ufeff \t\r\n")
    is_shortened = size > SHOWN_BYTES or text.endswith("...")
    if not text.startswith(("<", "{", "[")):
        return Shown(escape(text), size, is_shortened)
    formatter = HtmlFormatter(nowrap=True)
    if text.startswith("<"):
        html = highlight(_indented(_xml_lines(text)), XmlLexer(), formatter)
    else:
        html = highlight(_indented(_json_lines(text)), JsonLexer(), formatter)
    return Shown(Markup(html), size, is_shortened)


def _xml_lines(text: str) -> Iterator[tuple[str, int]]:
    """Each with how it changes the depth."""
    for line in map(str.strip, _XML_LINES.findall(text)):
        if line.startswith("</"):
            yield line, -1
        else:
            yield line, bool(_OPENING_TAG.fullmatch(line))


def _json_lines(text: str) -> Iterator[tuple[str, int]]:
    for line in map(str.strip, _JSON_LINES.findall(text)):
        if line.startswith(("]", "}")):
            yield line, -1
        else:
            yield line, line.endswith(("[", "{"))


def _indented(lines: Iterator[tuple[str, int]]) -> str:
    depth, out = 0, []
    for line, change in lines:
        own_depth = depth + min(change, 0)  # A closing line stands where its opening line does.
        if line:
            out.append("  " * min(own_depth, _DEEPEST) + line)
        depth = max(0, depth + change)
    return "\n".join(out)


def stylesheet() -> Response:
    own = files(__package__).joinpath("static/console.css")
    return Response(own.read_bytes() + STYLESHEET.read_bytes(), mimetype="text/css")
