"""The [clients.NAME] tables."""

from collections.abc import Collection, Iterable
from ipaddress import ip_network

from sushi_bridge.config.settings import ANY, Client, ClientTable, Network
from sushi_bridge.config.tables import ConfigError, check_keys, read_settings


def read_client(name: str, table: object, providers: Collection[str]) -> Client:
    where = f"clients.{name}"
    client = read_settings(ClientTable, table, where)
    if not client.password and not client.addresses:
        raise ConfigError(f"{where}: expected a password or addresses, to know the client by")
    if client.challenge and not client.password:
        raise ConfigError(f"{where}.challenge: expected false, since the client has no password")
    if ":" in name and client.password:
        raise ConfigError(f"{where}: expected a name without a colon, which HTTP Basic cannot carry")
    check_keys(client.allow, [*providers, ANY], f"{where}.allow.")
    allow = {provider: frozenset([ids] if isinstance(ids, str) else ids) for provider, ids in client.allow.items()}
    networks = read_networks(client.addresses, f"{where}.addresses")
    return Client(name, allow, client.password, client.challenge, networks, client.requestor_ids)


def read_networks(texts: Iterable[str], where: str) -> list[Network]:
    try:
        return [ip_network(text.strip()) for text in texts]
    except ValueError:
        raise ConfigError(f'{where}: expected addresses or ranges, such as ["192.0.2.7", "10.1.0.0/16"]') from None
