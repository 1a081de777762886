"""Looking through the store for what needs the librarian. Each function finds one or two causes.

A finding's key stays the same while its cause lasts, and is another when the cause comes back.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from sushi_bridge.accounts import AccountRef, Requester, owner_id, provider_of
from sushi_bridge.admin.upkeep import misled, name_recipients
from sushi_bridge.config import Config, Provider
from sushi_bridge.harvest import schedule
from sushi_bridge.harvest.failures import still_stands
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import MonthRange, MonthState
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, RETRIED
from sushi_bridge.model.times import DAY, day_of, name_time
from sushi_bridge.months.believing import name_institution
from sushi_bridge.months.copies import ACCEPTABLE, Change, Status
from sushi_bridge.months.dates import PROCESSING_DAYS, due_month, first_kept, last_months
from sushi_bridge.months.outcomes import falls_of, is_overdue, is_unconfirmed
from sushi_bridge.reports.catalogue import recipes_of
from sushi_bridge.store import accounts, copies, counters, deliveries, failures, sweep
from sushi_bridge.store.copies import Notable
from sushi_bridge.store.database import Connection
from sushi_bridge.store.failures import Failure
from sushi_bridge.store.keys import Keys

MAIN_REPORTS = {"TR": "JR1", "DR": "DB1", "PR": "PR1"}  # One stands for months that no client has asked for.


class Cause(StrEnum):
    """The most urgent comes first."""

    CONFIGURATION = "configuration"
    STORE = "store"
    REFUSED = "refused"
    DOWN = "down"
    FAILING = "failing"
    DAMAGED = "damaged"
    EVICTED = "evicted"
    FOREIGN = "foreign"
    RESTATED = "restated"
    HELD_BACK = "held_back"
    OVERDUE = "overdue"
    PROVISIONAL = "provisional"
    INSTITUTION = "institution"
    NO_BACKUP = "no_backup"
    FULL = "full"
    UNSENT = "unsent"


class Target(NamedTuple):
    """What the console needs for a link to the grid or to a month."""

    label: str = ""  # of the account, or of the member
    account_id: str = ""
    report: str = ""


class Finding(NamedTuple):
    key: str
    cause: Cause
    detail: str
    step: str = ""  # Without one, the advice for `number` applies.
    provider: str = ""
    account: str = ""  # the ID that the ERM sends
    month: str = ""
    number: int = 0
    customer_id: str = ""  # of the configured account. It may be a secret, so only the advice sees it.
    release: str = ""  # that failed while the other gave the report
    target: Target = Target()


_DOWN = (
    "Test the connection, in the console or with `sushi-bridge config check --config FILE --connect --provider "
    "{provider}`. If that fails too, send the cause to the provider's support."
)
_RELOAD = "Have the ERM harvest these months again, and then acknowledge this entry."
_NOBODY_HAS_THEM = "If you have exported these months, export them again. Then acknowledge this entry."
_HELD_BACK = (
    "Ask the provider which figures are right. The ERM gets the earlier ones until you run "
    "`sushi-bridge archive accept --config FILE --provider {provider} --account ID`."
)
_NOT_READY = "Ask the provider's support when these months will be ready, and do not record zero for them."
_NOT_FETCHED = "Start `sushi-bridge serve`, or run `sushi-bridge harvest --config FILE --provider {provider}`."
_NOT_IMPORTED = "Download the provider's report for these months, and load it with `sushi-bridge import`."
_DAMAGED = (
    "Fetch these months again with `sushi-bridge harvest`, or import them again. "
    "If the provider no longer has them, run `sushi-bridge restore --merge` with a backup."
)
_EVICTED = (
    "Add an account for this customer, since a configured account's months are never removed. Then fetch these months "
    "again, or run `sushi-bridge restore --merge` with a backup. `sushi-bridge archive delete` gives them up."
)
_FOREIGN = (
    "Check the account's customer ID and keys. If the report is yours all the same, run "
    "`sushi-bridge archive accept --config FILE --provider {provider} --account ID`."
)
_PROVISIONAL = "Download these months again and import them. If the figures are final, acknowledge this entry."
_INSTITUTION = (
    "If this is your institution, acknowledge this entry. If not, correct the account, and delete its months."
)
_NO_BACKUP = "Run `sushi-bridge backup --config FILE -o OUT`, and keep the file and the key elsewhere."
_FULL = "Raise `max_store_mib` in `[harvest]`, or remove old months with `sushi-bridge archive delete`."


class Finder:
    def __init__(self, connection: Connection, config: Config, keys: Keys, now: float) -> None:
        self._connection = connection
        self._config = config
        self._keys = keys
        self._now = now
        self._accounts = accounts.read(connection, config, keys)
        self._due_month = due_month(now)

    def find_all(self, *, is_served: bool) -> list[Finding]:
        """`is_served` says that a gateway is running."""
        standing = list(filter(self._still_stands, failures.find(self._connection)))
        notable = copies.notable(self._connection, self._keys, self._due_month)
        return [
            *self._failures(standing),
            *self._damaged(notable),
            *self._restated(notable),
            *self._held_back(notable),
            *self._not_ready(notable),
            *self._not_fetched(standing, is_served=is_served),
            *self._provisional(),
            *self._institutions(),
            *self._in_no_backup(),
            *self._full_store(),
        ]

    def _still_stands(self, failure: Failure) -> bool:
        return still_stands(failure, self._config, self._keys, self._customer_id(failure))

    def _customer_id(self, failure: Failure) -> str:
        return self._accounts.customer_id(failure.provider, failure.account_id, failure.account)

    def _failures(self, standing: Sequence[Failure]) -> Iterator[Finding]:
        """A setback is listed once it has lasted a day. Where the whole provider is down, that says it all."""
        down = {each.provider: each for each in standing if not each.account and self._now - each.first_at >= DAY}
        yield from map(self._down, down.values())
        without_report = {(each.account_id, each.source) for each in standing if each.stops_its_source}
        for failure in (each for each in standing if each.account):
            if failure.release and (failure.account_id, failure.source) in without_report:
                continue  # The other release has failed since, which has a line of its own.
            if failure.number in REFUSED_CREDENTIALS:
                yield self._of_account(failure, Cause.REFUSED)
            elif failure.number not in RETRIED:
                yield self._of_account(failure, Cause.FAILING)
            elif failure.provider not in down and failure.last_at - failure.first_at >= DAY:
                # The advice for a busy provider is to wait, and she has done that.
                yield self._of_account(failure, Cause.FAILING)._replace(number=1000)

    def _down(self, failure: Failure) -> Finding:
        key = self._keys.name(Cause.DOWN, failure.provider, failure.first_at)
        since, last = name_time(failure.first_at), name_time(failure.last_at)
        detail = f"No call has succeeded since {since}. The last one, at {last}, ended with {failure.notice}"
        return Finding(key, Cause.DOWN, detail, _DOWN.format(provider=failure.provider), failure.provider)

    def _of_account(self, failure: Failure, cause: Cause) -> Finding:
        lead = _lead(failure)
        account = label = self._accounts.label(failure.account)
        if failure.member:
            label = self._accounts.label(failure.member)
            account += f", member {label}"
        return Finding(
            self._keys.name(cause, failure.provider, failure.account, failure.member, lead, failure.first_at),
            cause,
            f"{lead}: {failure.notice}",
            provider=failure.provider,
            account=account,
            number=failure.number,
            customer_id=self._customer_id(failure),
            release=failure.release,
            target=Target(label, failure.account_id),
        )

    def _of_copy(self, notable: Notable, cause: Cause, detail: str, step: str, occasion: object) -> Finding:
        """`occasion` tells this time from another at which the month had the same cause."""
        copy, account = notable.copy, notable.account
        label = self._accounts.label(account.label)
        target = Target(label, account.id, MAIN_REPORTS.get(copy.source, ""))
        if account.is_member:
            consortium = accounts.label_of(self._connection, owner_id(account.id)) or "a consortium"
            label = f"{self._accounts.label(consortium)}, member {label}"
        key = self._keys.name(cause, account.id, copy.source, str(copy.month), occasion)
        step = step.format(provider=account.provider)
        return Finding(key, cause, detail, step, account.provider, label, str(copy.month), target=target)

    def _damaged(self, notable: Sequence[Notable]) -> Iterator[Finding]:
        for found in notable:
            copy = found.copy
            if any(new.makes_up_for(copy) for new in found.current):
                continue
            if copy.status is Status.EVICTED:
                detail = f"The stored {copy.source} had usage, and was removed since the store was full."
                yield self._of_copy(found, Cause.EVICTED, detail, _EVICTED, copy.id)
            if copy.status is Status.DAMAGED:
                detail = f"The stored {copy.source} cannot be decrypted, and is set aside."
                yield self._of_copy(found, Cause.DAMAGED, detail, _DAMAGED, copy.id)

    def _restated(self, notable: Sequence[Notable]) -> Iterator[Finding]:
        for found in notable:
            if not found.copy.replaced_at:
                continue
            given = misled(self._connection, found.copy)
            if not given and found.copy.status in (Status.REVERTED, Status.WITHDRAWN):
                continue  # She has made this change herself, and no client has the figures.
            changes, clients = _most_telling(found.copy.changes, given), name_recipients(given)
            figures = "; ".join(map(str, changes))
            detail = f"{figures or 'The month is now left out'}. The old figures went to {clients or 'no client'}."
            step = _RELOAD if clients else _NOBODY_HAS_THEM
            finding = self._of_copy(found, Cause.RESTATED, detail, step, found.copy.replaced_at)
            if changes:
                finding = finding._replace(target=finding.target._replace(report=changes[0].report))
            yield finding

    def _held_back(self, notable: Sequence[Notable]) -> Iterator[Finding]:
        for found in notable:
            copy = found.copy
            if copy.status not in ACCEPTABLE or copy.is_withheld:
                continue
            opened = deliveries.of_copies(self._connection, self._keys, [copy, *found.current])
            kept_since = max((kept.fetched_at for kept in found.current), default=0)
            if copy.status is Status.FOREIGN:
                named = name_institution(opened[copy.delivery].summaries[0]) if copy.delivery in opened else "another"
                detail = f"{copy.source} is now for {named}, which is not the institution of this account's reports."
                yield self._of_copy(found, Cause.FOREIGN, detail, _FOREIGN, (named, kept_since))
            else:
                detail = self._describe_held_back(found, opened)
                yield self._of_copy(found, Cause.HELD_BACK, detail, _HELD_BACK, kept_since)

    def _describe_held_back(self, found: Notable, opened: Mapping[str, Delivery]) -> str:
        copy = found.copy
        if copy.state is not MonthState.USAGE:
            state = "partial" if copy.state.has_usage else "empty"
            return f"{copy.source} is now {state}, though the provider has sent usage for it before."
        provider = self._config.providers.get(found.account.provider, Provider())
        recipes = recipes_of(copy.source, self._config.reports, provider.archive_until)
        falls = falls_of(copy, found.current, opened, recipes)
        figures = "; ".join(f"{report} {old:,} to {new:,}" for report, old, new in falls)
        return f"{copy.source} now has less usage than before: {figures or 'some of it cannot be read'}."

    def _provisional(self) -> Iterator[Finding]:
        for copy in copies.made_early(self._connection, self._keys, 31 + PROCESSING_DAYS):
            provider = self._config.providers.get(provider_of(copy.account))
            months = MonthRange(copy.month, copy.month)
            others = copies.in_range(self._connection, self._keys, copy.account, copy.source, months)
            if provider and is_unconfirmed(copy, others, self._now, has_api=bool(provider.url)):
                label = accounts.label_of(self._connection, copy.account)
                found = Notable(copy, AccountRef(copy.account, provider_of(copy.account), label, True), [copy])
                detail = f"{copy.source} was made on {day_of(copy.fetched_at)}, when it may not have been complete."
                yield self._of_copy(found, Cause.PROVISIONAL, detail, _PROVISIONAL, copy.fetched_at)

    def _institutions(self) -> Iterator[Finding]:
        for account, named in accounts.noted_institutions(self._connection):
            if account.provider in self._config.providers:
                key, label = self._keys.name(Cause.INSTITUTION, account.id, named), self._accounts.label(account.label)
                detail = f"Its first report is for {named}, and does not have the account's customer ID."
                target = Target(label, account.id)
                yield Finding(key, Cause.INSTITUTION, detail, _INSTITUTION, account.provider, label, target=target)

    def _in_no_backup(self) -> Iterator[Finding]:
        since = counters.last_backup_at(self._connection)
        last = f"The last backup is of {name_time(since)}." if since else "There is no backup."
        for provider, first, latest in copies.only_here(self._connection, since, first_kept(self._now)):
            months = MonthRange.read(first, latest)
            detail = f"The archive has usage in {months} that the provider no longer has, or need not keep. {last}"
            yield Finding(
                self._keys.name(Cause.NO_BACKUP, provider, since), Cause.NO_BACKUP, detail, _NO_BACKUP, provider
            )

    def _not_ready(self, notable: Sequence[Notable]) -> Iterator[Finding]:
        for found in notable:
            copy = found.copy
            if is_overdue(copy, found.current, self._now) and self._is_still_wanted(found):
                detail = f"{copy.source} was not ready when the provider was last asked, on {day_of(copy.checked_at)}."
                yield self._of_copy(found, Cause.OVERDUE, detail, _NOT_READY, "not ready")

    def _is_still_wanted(self, notable: Notable) -> bool:
        account = notable.account
        if account.provider not in self._config.providers or notable.copy.is_withheld:
            return False
        return not account.is_configured or bool(
            self._accounts.customer_id(account.provider, account.id, account.label)
        )

    def _not_fetched(self, standing: Sequence[Failure], *, is_served: bool) -> Iterator[Finding]:
        """Only `fetch_ahead` says that every month is expected. An account with a failure is listed under that."""
        if not self._config.harvest.fetch_ahead:
            return
        explained = {each.account_id for each in standing if not each.release}
        month = self._due_month
        for provider, settings in self._config.providers.items():
            if settings.url and is_served:
                continue  # The gateway is fetching them, and will either get them or meet a failure.
            step = _NOT_FETCHED.format(provider=provider) if settings.url else _NOT_IMPORTED
            jobs = schedule.jobs_for_reports(self._config, provider, Requester(""), last_months(month))
            sources = {job.recipe.source for job in jobs if not job.recipe.by_member}
            holding = {
                source: accounts.ids_holding(self._connection, provider, source, month) for source in sorted(sources)
            }
            for customer_id in self._config.accounts.get(provider, ()):
                account = self._accounts.configured(provider, customer_id)
                for source, holders in holding.items():
                    if account.id not in holders and account.id not in explained:
                        key = self._keys.name(Cause.OVERDUE, account.id, account.label, source, str(month))
                        detail = f"The archive has no {source}."
                        label = self._accounts.label(account.label)
                        target = Target(label, account.id, MAIN_REPORTS.get(source, ""))
                        yield Finding(key, Cause.OVERDUE, detail, step, provider, label, str(month), target=target)

    def _full_store(self) -> Iterator[Finding]:
        allowed = self._config.harvest.max_store_mib
        if sweep.stored_bytes(self._connection, "deliveries") <= allowed * 2**20:
            return  # Telling whose months they are would take a pass over all copies.
        used = deliveries.size(self._connection).configured / 2**20
        if used > allowed:
            detail = f"The configured accounts' months take {used:,.1f} of {allowed:,} MiB. None of them is removed."
            yield Finding(self._keys.name(Cause.FULL, allowed), Cause.FULL, detail, _FULL)


def _lead(failure: Failure) -> str:
    """What has failed, and since when."""
    since = day_of(failure.first_at)
    if failure.release:
        what = "refuses" if failure.number in REFUSED_CREDENTIALS else f"fails for {failure.source}"
        return f"Release {failure.release} {what} since {since}, so only the other release's months arrive"
    if failure.number in REFUSED_CREDENTIALS:
        return f"Refused since {since}"
    if failure.lists_members and not failure.report:
        return f"The list of members fails since {since}"
    return f"{failure.report or failure.source} fails since {since}"


def _most_telling(changes: Sequence[Change], given: Sequence[tuple[str, str]]) -> Sequence[Change]:
    """One restatement changes many reports. Those that a client was given are the ones that she knows."""
    reports = {report for _, report in given}
    return [change for change in changes if change.report in reports] or changes
