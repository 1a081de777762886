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
from sushi_bridge.config.tables import DatabaseUrl, Flag, Profiles, Text, Url, as_table, check_keys, read_settings
from sushi_bridge.counter.addresses import exposes_credentials
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.translation.recipes import Recipe

Seconds = Annotated[float, Meta(gt=0, le=86_400, description="a number of seconds above 0, up to 86400")]
Pause = Annotated[float, Meta(ge=0, le=3600, description="a number of seconds from 0 to 3600")]
Mebibytes = Annotated[int, Meta(gt=0, description="a whole number of MiB above 0")]
Names = Annotated[tuple[str, ...], Meta(description='a list in square brackets, such as ["JR1", "DB1"]')]


class Server(Struct, frozen=True):
    public_url: Url = ""
    profile: Profiles = ""
    state_dir: Text = "state"
    database_url: DatabaseUrl = ""

    def __repr__(self) -> str:
        return "Server()"


class Harvest(Struct, frozen=True):
    wait_seconds: Seconds = 25
    first_retry_seconds: Seconds = 60
    call_seconds: Seconds = 7200
    max_reply_mib: Mebibytes = 1024
    max_store_mib: Mebibytes = 2048


class Provider(Struct, frozen=True):
    url: Url
    release: Annotated[Literal["auto", "5.1", "5"], Meta(description='"auto", "5.1" or "5"')] = "auto"
    api_key: Text = ""
    requestor_id: Text = ""
    platform: Text = ""
    archive_until: Annotated[int, Meta(ge=1000, le=9998, description="a year, such as 1996")] = 0
    min_interval_seconds: Pause = 1
    max_calls: Annotated[int, Meta(ge=1, le=64, description="a whole number from 1 to 64")] = 1
    reports: Names = ("JR1",)
    profile: Profiles = ""
    full_dates: Flag = True
    allow_http: Flag = False

    def __repr__(self) -> str:
        return f"Provider({self.url})"


class Account(Struct, frozen=True):
    """What the provider knows a customer by. An empty field is left to the provider's settings or the request."""

    customer_id: Text = ""
    requestor_id: Text = ""
    api_key: Text = ""
    platform: Text = ""

    def __repr__(self) -> str:
        return "Account()"


@dataclass(frozen=True)
class Config:
    providers: Mapping[str, Provider]
    server: Server = field(default_factory=Server)
    harvest: Harvest = field(default_factory=Harvest)
    reports: Sequence[Recipe] = ()
    accounts: Mapping[str, Mapping[str, Account]] = field(default_factory=dict)  # by provider and incoming ID
    folder: Path = Path()  # of the file

    @property
    def state_dir(self) -> Path:
        return self.folder / Path(self.server.state_dir).expanduser()

    def provider_named(self, name: str) -> str:
        """A URL may leave out the name where there is only one. "" for a name that is not configured."""
        if not name and len(self.providers) == 1:
            (name,) = self.providers
        return name if name in self.providers else ""

    def credentials(self, provider: str, request: ReportRequest) -> dict[str, str]:
        settings = self.providers[provider]
        account = self.accounts.get(provider, {}).get(request.customer_id) or Account()
        credentials = {
            "customer_id": account.customer_id or request.customer_id,
            "requestor_id": account.requestor_id or settings.requestor_id or request.requestor_id,
            "api_key": account.api_key or settings.api_key,
            "platform": account.platform or settings.platform,
        }
        return {name: value for name, value in credentials.items() if value}


def load(path: Path) -> Config:
    try:
        return _config(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.absolute().parent)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path}: expected a text file saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _config(document: dict[str, Any], folder: Path) -> Config:
    check_keys(document, ["server", "harvest", "providers", "reports"], "")
    tables = as_table(document.get("providers", {}), "providers")
    if not tables:
        raise ConfigError("providers: expected at least one [providers.NAME] table")
    accounts = {name: _accounts(name, table) for name, table in tables.items()}
    return Config(
        {name: _provider(name, table) for name, table in tables.items()},
        read_settings(Server, document.get("server", {}), "server"),
        read_settings(Harvest, document.get("harvest", {}), "harvest"),
        read_reports(as_table(document.get("reports", {}), "reports")),
        accounts,
        folder,
    )


def _accounts(provider: str, table: object) -> dict[str, Account]:
    where = f"providers.{provider}.accounts"
    tables = as_table(as_table(table, f"providers.{provider}").pop("accounts", {}), where)
    return {name: read_settings(Account, each, f"{where}.{name}") for name, each in tables.items()}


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
