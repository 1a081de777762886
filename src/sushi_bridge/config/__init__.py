"""The TOML configuration."""

from sushi_bridge.config.loading import load
from sushi_bridge.config.settings import (
    Account,
    Client,
    Config,
    ConsoleSettings,
    HarvestSettings,
    Provider,
    Release5,
    ServerSettings,
)
from sushi_bridge.config.tables import ConfigError

__all__ = [
    "Account",
    "Client",
    "Config",
    "ConfigError",
    "ConsoleSettings",
    "HarvestSettings",
    "Provider",
    "Release5",
    "ServerSettings",
    "load",
]
