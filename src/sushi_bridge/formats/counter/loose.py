"""Reading JSON that has roughly the right shape: any letter case, and lists and objects swapped."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import cast

import msgspec

from sushi_bridge.model import limits
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import clean, fold

Body = bytes | bytearray
Outline = dict[str, msgspec.Raw] | list[msgspec.Raw] | str | float | bool | None

TOO_DEEP = f"The reply is nested more than {limits.NESTING} levels deep."

# Numbers beyond a float's range become infinity, which spoils one count and not the whole reply.
_ANY = msgspec.json.Decoder(float_hook=float)
_OUTLINE: msgspec.json.Decoder[Outline] = msgspec.json.Decoder(Outline)
# Half of a surrogate pair, as left by a title cut short in Java or JavaScript. msgspec refuses those.
_SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest, start = iter(chunks), b""
    for chunk in rest:
        start += chunk
        if len(start) >= 4:
            break
    encoding, whole = json.detect_encoding(start), chain([start], rest)
    if encoding == "utf-8":
        return whole
    return map(str.encode, codecs.iterdecode(whole, encoding))


def outline(text: Body) -> Outline:
    """The top level of a JSON value, with its parts still undecoded."""
    try:
        return _OUTLINE.decode(text)
    except msgspec.DecodeError:
        return _OUTLINE.decode(_SURROGATES.sub(rb"\1", text))


def elements(text: Body) -> list[msgspec.Raw]:
    """Splits JSON values that are separated by commas, without decoding them."""
    return cast(list[msgspec.Raw], outline(b"".join([b"[", text, b"]"])))


def decode(raw: msgspec.Raw | Body) -> object:
    data = bytes(raw)
    value = _ANY.decode(data)
    if data.count(b"{") + data.count(b"[") > limits.NESTING and _is_too_deep(value):
        raise Refusal(1000, TOO_DEEP)
    return value


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        level = [child for parent in level for child in _children(parent) if is_container(child)]
        if not level:
            return False
    return True


def _children(value: object) -> list[object]:
    return list(value.values()) if isinstance(value, dict) else listed(value)


def is_container(value: object) -> bool:
    return isinstance(value, (dict, list))


def is_empty(value: object) -> bool:
    """0 and false are not empty, since "Page": 0 and "Complete": false say something."""
    if is_container(value):
        return all(map(is_empty, _children(value)))
    return not text(value)


def listed(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


@lru_cache(maxsize=512)
def _keys(names: tuple[str, ...]) -> list[str]:
    """They are folded together, as the objects of a report have the same few sets of names."""
    return list(map(fold, names))


def fields(value: object) -> dict[str, object]:
    """An object's fields under folded names. Empty for anything else."""
    if type(value) is list and len(value) == 1:
        value = value[0]
    if type(value) is not dict:
        return {}
    return dict(zip(_keys(tuple(value)), value.values(), strict=True))


def text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return " ".join(filter(None, map(text, value)))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return clean(msgspec.json.encode(value).decode())


def pairs(value: object, name_key: str) -> Iterator[tuple[str, str]]:
    """Names and values from Release 5's [{name_key: a, "Value": b}] or Release 5.1's {a: b} and {a: [b]}."""
    for element in listed(value):
        found = fields(element)
        if name_key in found:
            found = {fold(text(found[name_key])): found.get("value")}
        for name, values in found.items():
            for one in listed(values):
                if each := text(one):
                    yield name, each
