"""Reading JSON that has roughly the right shape: any letter case, and lists and objects swapped."""

import json
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from sushi_bridge.model import limits
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import clean, fold

Body = bytes | bytearray

TOO_DEEP = f"The reply is nested more than {limits.NESTING} levels deep."

# Numbers beyond a float's range become infinity, which spoils one count and not the whole reply.
_ANY = msgspec.json.Decoder(float_hook=float)


def as_utf8(body: Body) -> Body:
    encoding = json.detect_encoding(bytes(body[:4]))
    return body if encoding == "utf-8" else body.decode(encoding).encode()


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


def listed(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


@lru_cache(maxsize=512)
def _keys(names: tuple[str, ...]) -> list[str]:
    """All at once, as the objects of a report have the same few sets of names."""
    return list(map(fold, names))


def fields(value: object) -> dict[str, object]:
    """An object's fields under folded names. Empty for anything else."""
    if type(value) is list and len(value) == 1:
        value = value[0]
    return dict(zip(_keys(tuple(value)), value.values(), strict=True)) if type(value) is dict else {}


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
