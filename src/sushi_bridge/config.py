"""The TOML configuration. Errors name the key and what was expected, and never repeat a value."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from sushi_bridge.counter.addresses import is_loopback

Text = Annotated[str, Meta(description="text in quotes")]
Url = Annotated[str, Meta(description="an http or https URL with no query, user name or password")]
Flag = Annotated[bool, Meta(description="true or false")]
Seconds = Annotated[float, Meta(gt=0, le=86_400, description="a number of seconds above 0, up to 86400")]
Pause = Annotated[float, Meta(ge=0, le=3600, description="a number of seconds from 0 to 3600")]


class ConfigError(Exception):
    pass


class Server(Struct, frozen=True):
    public_url: Url = ""
    state_dir: Text = "state"


class Harvest(Struct, frozen=True):
    wait_seconds: Seconds = 25
    first_retry_seconds: Seconds = 60
    max_reply_mib: Annotated[int, Meta(gt=0, description="a whole number of MiB above 0")] = 1024


class Provider(Struct, frozen=True):
    url: Url
    release: Annotated[Literal["auto", "5.1", "5"], Meta(description='"auto", "5.1" or "5"')] = "auto"
    api_key: Text = ""
    requestor_id: Text = ""
    platform: Text = ""
    archive_until: Annotated[int, Meta(ge=1000, le=9998, description="a year, such as 1996")] = 0
    min_interval_seconds: Pause = 1
    full_dates: Flag = True
    allow_http: Flag = False

    def __repr__(self) -> str:
        return f"Provider({self.url})"


@dataclass(frozen=True)
class Config:
    providers: Mapping[str, Provider]
    server: Server = field(default_factory=Server)
    harvest: Harvest = field(default_factory=Harvest)


def load(path: Path) -> Config:
    try:
        return _config(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path}: expected a text file saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _config(document: dict[str, Any]) -> Config:
    _check_keys(document, ["server", "harvest", "providers"], "")
    tables = _table(document.get("providers", {}), "providers")
    if not tables:
        raise ConfigError("providers: expected at least one [providers.NAME] table")
    return Config(
        {name: _provider(name, table) for name, table in tables.items()},
        _settings(Server, document.get("server", {}), "server"),
        _settings(Harvest, document.get("harvest", {}), "harvest"),
    )


def _provider(name: str, table: object) -> Provider:
    where = f"providers.{name}"
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ConfigError(f"{where}: expected a name of letters, digits, dots, - and _, as it is part of a URL")
    provider = _settings(Provider, table, where)
    url = urlsplit(provider.url)
    if url.scheme == "http" and not (provider.allow_http or is_loopback(url.hostname or "")):
        raise ConfigError(
            f"{where}.url: expected https, since credentials travel in the URL; allow_http = true permits http"
        )
    return provider


_Settings = TypeVar("_Settings", bound=Struct)


def _settings(kind: type[_Settings], table: object, where: str) -> _Settings:
    given = _table(table, where)
    keys = msgspec.structs.fields(kind)
    _check_keys(given, [key.name for key in keys], f"{where}.")
    values = {}
    for key in keys:
        expected = get_args(key.type)[-1].description
        if key.name in given:
            try:
                values[key.name] = _convert(given[key.name], key)
            except ValueError:
                raise ConfigError(f"{where}.{key.name}: expected {expected}") from None
        elif key.required:
            raise ConfigError(f"{where}.{key.name}: missing; expected {expected}")
    return kind(**values)


def _convert(value: object, key: msgspec.structs.FieldInfo) -> object:
    if key.name == "release":
        value = str(value).lower().removesuffix(".0")  # people leave the quotes off 5.1
    value = msgspec.convert(value.strip() if isinstance(value, str) else value, key.type)
    if key.type == Url:
        url = urlsplit(str(value))
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
        if "@" in url.netloc or re.search(r"[?#\s]", str(value)):
            raise ValueError
    return value


def _table(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{where}: expected a table, as in [{where}]")
    return value


def _check_keys(table: Mapping[str, object], known: list[str], prefix: str) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            expected = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
            raise ConfigError(f"{prefix}{key}: unknown key; {expected}")
