"""Adding a provider from the COUNTER Registry to the end of a configuration.

Only the parts of the file that this needs are checked. The file may have no provider yet, and its secrets may be in
environment variables that only the gateway has.
"""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sushi_bridge.config.loading import read_authorities, read_provider
from sushi_bridge.config.settings import HarvestSettings, Release5
from sushi_bridge.config.sources import Sources
from sushi_bridge.config.tables import ConfigError, as_table, read_settings, read_toml
from sushi_bridge.model.urls import base_url, exposes_credentials
from sushi_bridge.providers.query import roots
from sushi_bridge.providers.registry import Credential, RegistryError, RegistryPlatform, RegistryService

_WIDTH = 118
_EXAMPLE_URL = re.compile(r"https://[^/]+\.example(/|$)")


class ConfigFile:
    """Its methods raise ConfigError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sources = Sources(path)
        self._text = self._sources.text(path.absolute())
        self._document = read_toml(self._text)

    @property
    def providers(self) -> dict[str, Any]:
        return as_table(self._document.get("providers", {}), "providers")

    def example_providers(self) -> list[str]:
        """Those that still have a URL such as `init` writes."""
        urls = {name: as_table(table, f"providers.{name}").get("url") for name, table in self.providers.items()}
        return [name for name, url in urls.items() if _EXAMPLE_URL.match(str(url))]

    def harvest(self) -> HarvestSettings:
        table = self._sources.with_secrets(self._document.get("harvest", {}), "harvest")
        return read_settings(HarvestSettings, table, "harvest")

    def authorities(self) -> str:
        return read_authorities(self.harvest().ca_file, self._sources)

    def check_new_name(self, name: str) -> None:
        read_provider(name, {"url": "https://provider.example"})
        if name in self.providers:
            raise ConfigError(f"there is a provider named {name} already. Choose another name, or remove its table")

    def append(self, lines: Sequence[str]) -> None:
        """The file is not replaced, so its bytes, links, owner and mode all stay as they are."""
        newline = "\r\n" if "\r\n" in self._text else "\n"
        added = newline.join([*lines, ""])
        if self._text:
            added = newline + added
        if self._text and not self._text.endswith("\n"):
            added = newline + added
        try:
            read_toml(self._text + added)
        except ConfigError:
            raise ConfigError("providers = { ... } cannot be added to. Write [providers.NAME] tables instead") from None
        if self._sources.text(self._path.absolute()) != self._text:
            raise ConfigError("the file has changed meanwhile. Run the command again")
        try:
            _append_whole(self._path, added.encode())
        except OSError as error:
            raise ConfigError(error.strerror) from None


def _append_whole(path: Path, data: bytes) -> None:
    """A gateway reads the file only once it has come to rest, so it never sees a part that is taken back."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def is_base_url(text: str) -> bool:
    """Whether a configuration would take it."""
    try:
        read_settings(Release5, {"url": text}, "")
    except ConfigError:
        return False
    return True


def url_problem(service: RegistryService) -> str:
    """Why the gateway cannot use the service's URL, or "" if it can."""
    if not service.url:
        return "the Registry gives no URL"
    if not is_base_url(service.url):
        return f"{service.url} is not a base URL"
    if exposes_credentials(service.url):
        return f"{service.url} would send the credentials unencrypted"
    return ""


def provider_table(name: str, platform: RegistryPlatform, services: Sequence[RegistryService]) -> list[str]:
    """Its lines. `services` has Release 5.1's first. Raises RegistryError where none can be used."""
    usable = [each for each in services if not url_problem(each)]
    if not usable:
        problems = "; ".join(f"for Release {each.release}, {url_problem(each)}" for each in services)
        reason = problems or "the Registry lists no COUNTER API of Release 5 or 5.1"
        raise RegistryError(f"{platform.name} cannot be added: {reason}. Ask the provider for its URL")
    main = usable[0]
    older = next((each for each in usable if each.release == "5" and main.release == "5.1"), None)
    table = f"providers.{_key(name)}"

    lines = _comment(f"{platform}. Its ID in the COUNTER Registry is {platform.id or 'not given'}.")
    for other in services:
        if other is not main and other is not older:
            lines += _comment(f"Not used, for Release {other.release}: {url_problem(other) or other.url}")
    lines += [f"[{table}]", f"url = {_quoted(main.url)}"]
    if all(each.release == "5" for each in services):
        lines += _comment("The Registry lists only Release 5. Remove the next line when the provider has Release 5.1.")
        lines.append('release = "5"')
    lines += _needs(main)
    if older:
        lines += _release_5(table, main, older)
    lines += ["", *_comment(f"Each account is named by the customer ID that the ERM sends. {main.customer_id_info}")]
    return [*lines, f"#[{table}.accounts.YOUR-ID]", '#customer_id = ""']


def _release_5(table: str, newer: RegistryService, older: RegistryService) -> list[str]:
    if base_url(older.url) not in roots(newer.url, "5"):
        words = "Release 5 has its own address. It gets the credentials above, unless you give others here."
        head = [*_comment(words), f"[{table}.release_5]", f"url = {_quoted(older.url)}"]
        return ["", *head, *_withholding(newer, older), *_needs(older)]
    lines = _comment(f"The gateway finds Release 5 by itself, at {older.url}")
    lines += _conditions(older, known=newer.conditions)
    known = {each.setting for each in newer.credentials}
    if further := [each for each in older.credentials if each.setting not in known]:
        lines += [f"#[{table}.release_5]", *_credential_lines(older, further)]
    return ["", *lines]


def _withholding(newer: RegistryService, older: RegistryService) -> list[str]:
    """Another address must not get a secret that it has no use for."""
    unneeded = {each.setting for each in newer.credentials} - {each.setting for each in older.credentials}
    secrets = sorted(unneeded - {"platform"})
    if not secrets:
        return []
    return [
        *_comment("The Registry says that Release 5 does not need these, so it is not sent them."),
        f"without = {json.dumps(secrets)}",
    ]


def _needs(service: RegistryService) -> list[str]:
    return [*_credential_lines(service, service.credentials), *_conditions(service)]


def _credential_lines(service: RegistryService, credentials: Sequence[Credential]) -> Iterator[str]:
    """The settings are commented out, so that a running gateway sends no placeholder to the provider."""
    for each in credentials:
        yield from _comment(f"Release {service.release} {each}")
        yield f'#{each.setting} = ""'


def _conditions(service: RegistryService, known: Sequence[str] = ()) -> list[str]:
    return [line for sentence in service.conditions if sentence not in known for line in _comment(sentence)]


def _comment(text: str) -> list[str]:
    """The space after the # tells it from a setting that is commented out."""
    return [f"# {line}" for line in textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)]


def _key(name: str) -> str:
    """A dot in a bare key would begin another table."""
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    return _quoted(name)


def _quoted(text: str) -> str:
    """TOML and JSON quote printable text alike."""
    return json.dumps(text, ensure_ascii=False)
