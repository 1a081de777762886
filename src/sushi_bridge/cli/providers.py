import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from sushi_bridge.admin.adding import ConfigFile, is_base_url, provider_table, url_problem
from sushi_bridge.cli import options, progress
from sushi_bridge.config import ConfigError, HarvestSettings
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.text import printable
from sushi_bridge.providers.registry import Registry, RegistryPlatform, RegistryService, best_matches, matching

_MOST_IN_DETAIL = 10  # Each platform's details cost the Registry a call or two.
_WIDTH = 100
_ASKING = "Asking the COUNTER Registry"

_registry_url = click.option("--registry-url", metavar="URL", help="In place of the setting harvest.registry_url.")


@click.group()
def run() -> None:
    pass


@run.command()
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--config", "config_path", type=options.FILE, metavar="FILE", help="For its Registry address and proxy.")
@_registry_url
def find(words: Sequence[str], config_path: Path | None, registry_url: str | None) -> int:
    """List the platforms whose names have these words, with their URLs and the credentials that they need."""
    text = " ".join(words)
    with _explaining(config_path), progress.waiting(_ASKING):
        registry = _registry(ConfigFile(config_path) if config_path else None, registry_url)
        found = matching(registry.platforms(), text)
        details = []
        if len(found) <= _MOST_IN_DETAIL:
            details = [_described(platform, registry.services(platform)) for platform in found]
    if not found:
        print(_none_found(text), file=sys.stderr)
        return 1
    if details:
        print("\n\n".join(details))
    else:
        print(*_listed(found), sep="\n")
        print(f"\n{len(found)} platforms match. Give more words, or an ID, to see URLs and credentials.")
    return 0


@run.command()
@click.argument("name")
@options.config
@click.option("--platform", "wanted", required=True, metavar="ID_OR_NAME", help="As `providers find` shows it.")
@_registry_url
def add(name: str, config_path: Path, wanted: str, registry_url: str | None) -> int:
    """Add a platform's table to the end of the configuration. NAME becomes part of the ERM's SUSHI URL."""
    with _explaining(config_path):
        file = ConfigFile(config_path)
        file.check_new_name(name)
        notes = list(_notes(file))
        registry = _registry(file, registry_url)
        with progress.waiting(_ASKING):
            platform = _only(best_matches(registry.platforms(), wanted), wanted)
            lines = provider_table(name, platform, registry.services(platform))
        file.append(lines)
    print(f"Added this to the end of {config_path}:\n")
    print(textwrap.indent("\n".join(lines), "  "))
    print(f"\nFill in your credentials and remove the # before them. The ERM's SUSHI URL ends in /sushi/{name}.")
    for note in notes:
        print(printable(f"Note: {note}"))
    print(f"Then run:\n  sushi-bridge config check --config {shlex.quote(str(config_path))} --connect")
    return 0


@contextmanager
def _explaining(config_path: Path | None) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise Unusable(f"{config_path}: {error}") from None


def _registry(file: ConfigFile | None, given_url: str | None) -> Registry:
    if given_url is not None and not is_base_url(given_url):
        raise Unusable("--registry-url: expected an http or https URL with no query, user name or password")
    settings, authorities = HarvestSettings(), ""
    if file:
        settings, authorities = file.harvest(), file.authorities()
    url = (given_url or settings.registry_url).strip()
    return Registry(url, authorities=authorities, proxy=settings.proxy, user_agent=settings.user_agent)


def _only(found: Sequence[RegistryPlatform], text: str) -> RegistryPlatform:
    if not found:
        raise Unusable(_none_found(text))
    if len(found) > 1:
        raise Unusable(f"{len(found)} platforms match. Give the ID of one of them to --platform:", *_listed(found))
    return found[0]


def _none_found(text: str) -> str:
    return printable(f'No platform in the COUNTER Registry matches "{text}". Try fewer words, or the publisher.')


def _listed(platforms: Sequence[RegistryPlatform]) -> list[str]:
    return [f"{platform.id}  {platform}" for platform in platforms]


def _described(platform: RegistryPlatform, services: Sequence[RegistryService]) -> str:
    lines = [str(platform), f"  ID: {platform.id}"]
    if not services:
        lines.append("  The Registry lists no COUNTER API of Release 5 or 5.1.")
    for service in services:
        lines.append(f"  Release {service.release}: {url_problem(service) or service.url}")
        sentences = [f"It needs a customer ID. {service.customer_id_info}"]
        sentences += [f"It {credential}" for credential in service.credentials]
        for sentence in [*sentences, *service.conditions]:
            lines += _wrapped(sentence)
    return "\n".join(lines)


def _wrapped(sentence: str) -> list[str]:
    """A URL is not broken, so that it can be copied."""
    return textwrap.wrap(
        sentence,
        _WIDTH,
        initial_indent=" " * 4,
        subsequent_indent=" " * 6,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _notes(before: ConfigFile) -> Iterator[str]:
    examples = before.example_providers()
    for name in examples:
        yield f"[providers.{name}] is only an example. Remove that table, or the check will report it as failed."
    if len(before.providers) == 1 and not examples:
        (name,) = before.providers
        yield f"there are now two providers, so an ERM whose URL ends in /sushi must use /sushi/{name} instead."
