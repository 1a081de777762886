"""Checking one TOML table against a struct. Errors name the key and what was expected, and never repeat a value."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from sushi_bridge.model import profiles
from sushi_bridge.model.notices import Unusable

Text = Annotated[str, Meta(description="text in quotes")]
Url = Annotated[str, Meta(description="an http or https URL with no query, user name or password")]
Profiles = Annotated[str, Meta(description=profiles.EXPECTED)]
Flag = Annotated[bool, Meta(description="true or false")]

_Settings = TypeVar("_Settings", bound=Struct)


class ConfigError(Unusable):
    pass


def read_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(error) from None
    except RecursionError:
        raise ConfigError("nested too deeply") from None


def read_settings(kind: type[_Settings], table: object, where: str) -> _Settings:
    given = as_table(table, where)
    keys = msgspec.structs.fields(kind)
    check_keys(given, [key.name for key in keys], f"{where}.")
    values: dict[str, object] = {}
    for key in keys:
        expected = get_args(key.type)[-1].description
        if key.name in given and isinstance(key.default, Struct):
            values[key.name] = read_settings(type(key.default), given[key.name], f"{where}.{key.name}")
        elif key.name in given:
            try:
                values[key.name] = _convert(given[key.name], key)
            except ValueError:
                raise ConfigError(f"{where}.{key.name}: expected {expected}") from None
        elif key.required:
            raise ConfigError(f"{where}.{key.name}: missing; expected {expected}")
    return kind(**values)


def _convert(value: object, key: msgspec.structs.FieldInfo) -> object:
    if key.name == "release":
        value = str(value).lower().removesuffix(".0")  # People leave the quotes off 5.1.
    if key.name == "email_to" and isinstance(value, str):
        value = re.split(r"\s*[,;]\s*", value.strip())  # People write addresses as a mail program takes them.
    value = msgspec.convert(value.strip() if isinstance(value, str) else value, key.type)
    if key.type is Profiles:
        profiles.read_profiles(str(value))
    if key.type is Url:
        url = urlsplit(str(value))
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
        if "@" in url.netloc or re.search(r"[?#\s]", str(value)):
            raise ValueError
    return value


def as_table(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{where}: expected a table, as in [{where}]")
    return value


def check_keys(table: Mapping[str, object], known: Collection[str], prefix: str) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            expected = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
            raise ConfigError(f"{prefix}{key}: unknown key; {expected}")
