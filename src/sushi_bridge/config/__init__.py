"""The TOML configuration."""

from sushi_bridge.config.loading import load
from sushi_bridge.config.settings import Account, Client, Config, Console, Harvest, Provider, Release5, Server
from sushi_bridge.config.tables import ConfigError

__all__ = ["Account", "Client", "Config", "ConfigError", "Console", "Harvest", "Provider", "Release5", "Server", "load"]
