"""The TOML configuration."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sushi_bridge.config.reports import read_reports
from sushi_bridge.config.tables import ConfigError as ConfigError
from sushi_bridge.config.tables import Flag, Profiles, Text, Url, as_table, check_keys, read_settings
from sushi_bridge.counter.addresses import exposes_credentials
from sushi_bridge.translation.recipes import Recipe

Seconds = Annotated[float, Meta(gt=0, le=86_400, description="a number of seconds above 0, up to 86400")]
Pause = Annotated[float, Meta(ge=0, le=3600, description="a number of seconds from 0 to 3600")]


class Server(Struct, frozen=True):
    public_url: Url = ""
    profile: Profiles = ""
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
    profile: Profiles = ""
    full_dates: Flag = True
    allow_http: Flag = False

    def __repr__(self) -> str:
        return f"Provider({self.url})"


@dataclass(frozen=True)
class Config:
    providers: Mapping[str, Provider]
    server: Server = field(default_factory=Server)
    harvest: Harvest = field(default_factory=Harvest)
    reports: Sequence[Recipe] = ()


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
    check_keys(document, ["server", "harvest", "providers", "reports"], "")
    tables = as_table(document.get("providers", {}), "providers")
    if not tables:
        raise ConfigError("providers: expected at least one [providers.NAME] table")
    return Config(
        {name: _provider(name, table) for name, table in tables.items()},
        read_settings(Server, document.get("server", {}), "server"),
        read_settings(Harvest, document.get("harvest", {}), "harvest"),
        read_reports(as_table(document.get("reports", {}), "reports")),
    )


def _provider(name: str, table: object) -> Provider:
    where = f"providers.{name}"
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ConfigError(f"{where}: expected a name of letters, digits, dots, - and _, as it is part of a URL")
    provider = read_settings(Provider, table, where)
    if exposes_credentials(provider.url) and not provider.allow_http:
        raise ConfigError(
            f"{where}.url: expected https, since credentials travel in the URL; allow_http = true permits http"
        )
    return provider
