"""The options by which commands choose providers, accounts and months."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import click
from sqlalchemy import Connection, select

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.upkeep import Choice
from sushi_bridge.cli import Unusable, options, output
from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Job, Requester, account_of
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import natural_order
from sushi_bridge.store import harvests
from sushi_bridge.store.keys import Keys

_OPTIONS = (
    options.config,
    click.option("--provider", default="", metavar="NAME"),
    click.option("--account", default="", metavar="ID", help="As the ERM sends it. A consortium includes its members."),
    options.begin,
    options.end,
    click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True),
)


def with_choosing_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def check_providers(settings: Config, providers: Sequence[str]) -> None:
    if unknown := set(providers) - settings.providers.keys():
        raise Unusable(output.printable(f"--provider {min(unknown)}: expected one of {', '.join(settings.providers)}"))


def chosen_accounts(settings: Config, providers: Sequence[str], customer_ids: Sequence[str]) -> list[tuple[str, str]]:
    """The configured accounts that the options name, each with its provider. An empty option names all."""
    check_providers(settings, providers)
    accounts = [(name, each) for name in providers or settings.accounts for each in settings.accounts[name]]
    if not accounts:
        raise Unusable("there are no accounts; add a [providers.NAME.accounts.CUSTOMER_ID] table for each")
    if unknown := set(customer_ids) - {customer for _, customer in accounts}:
        raise Unusable(output.printable(f"--account {min(unknown)}: expected the ID of a configured account"))
    if customer_ids:
        accounts = [(name, customer) for name, customer in accounts if customer in customer_ids]
    return sorted(accounts, key=lambda account: listing_order(*account))


def listing_order(provider: str, account: str) -> tuple[str, str]:
    """Every listing is in the order of the IDs that the ERM sends."""
    return natural_order(account), natural_order(provider)


def jobs_of(
    settings: Config, accounts: Sequence[tuple[str, str]], reports: Sequence[str], release: str, months: MonthRange
) -> Iterator[Job]:
    """Where `reports` is empty, each provider's own setting of that name applies."""
    for provider, customer in accounts:
        for report in reports or settings.providers[provider].reports:
            try:
                yield Job.of(settings, provider, Requester(customer), ReportRequest(report, release), months)
            except Refusal as refusal:
                raise Unusable(output.printable(f"{provider}: {refusal.notice.data}")) from None


@dataclass(frozen=True)
class Wanted:
    """The options as they were typed. Whatever is left empty narrows nothing."""

    provider: str
    account: str
    begin: Month | None
    end: Month | None

    def __post_init__(self) -> None:
        if self.begin and self.end and self.end < self.begin:
            raise Unusable(f"--end {self.end} is before --begin {self.begin}")

    def choice(self, connection: Connection, keys: Keys, settings: Config) -> Choice:
        """An ID stands for the configured account, and for all else that was fetched under it."""
        label = self.account
        if not label:
            return Choice(self.provider, None, self.begin, self.end)
        configured = [name for name, accounts in settings.accounts.items() if label in accounts]
        ids = {account_of(settings, keys, name, Requester(label)).id for name in configured}
        ids |= upkeep.accounts_labelled(connection, label)
        ids.update(connection.scalars(select(harvests.column.account_id).where(harvests.column.account == label)))
        ids = {each for each in ids if each and self.provider in ("", each.partition("/")[0])}
        if not ids:
            raise Unusable(output.printable(f"--account {label}: no such account is configured or has been asked for"))
        return Choice(self.provider, ids, self.begin, self.end)
