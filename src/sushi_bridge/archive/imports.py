"""Putting saved reports into an account's archive.

Every file is read to its end before anything is written, and one transaction then makes all their months current. So a
bad file changes nothing. Each file is a delivery of its own, and copies.py says when it counts.
"""

import hashlib
import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import IO, NamedTuple

import msgspec
from sqlalchemy import Connection

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.copies import Origin, Status
from sushi_bridge.archive.saved import advice_on, read_saved, take_in_saved
from sushi_bridge.archive.storage import AccountRef, Archive, Arrival
from sushi_bridge.config import Config
from sushi_bridge.model import limits
from sushi_bridge.model.delivery import Delivery, Scope
from sushi_bridge.model.months import Month, MonthRange, Verdict, name_months
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Filters, Query, secrets_in
from sushi_bridge.model.text import clean, distinctive, mask
from sushi_bridge.model.times import day_of, moment_of
from sushi_bridge.model.usage import Header, Reply
from sushi_bridge.model.vocabulary import SOURCE_METRICS
from sushi_bridge.spool import Spool
from sushi_bridge.spreadsheets.table import key_of
from sushi_bridge.translation import exceptions
from sushi_bridge.translation.catalogue import recipes_of
from sushi_bridge.translation.months import judge_months
from sushi_bridge.translation.plans import Plan
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.selection import Untold, scope_of_saved

_MULTIMEDIA_REPORTS = ("IR", "IR_M1")  # They stand in for DR.
_NAME_CHARACTERS = 200


class BadFile(Exception):
    """Nothing was imported. The message names the file and the cause."""


class Hints(NamedTuple):
    """How the operator overrules a refusal, in the words of the command or of the page."""

    assume: str
    any_customer: str


@dataclass(frozen=True)
class ReportFile:
    """A file that has been read."""

    delivery: Delivery
    blocks: Spool
    verdicts: dict[Month, Verdict]
    plans: Sequence[Plan]  # of the reports that it gives

    @property
    def known(self) -> dict[Month, Verdict]:
        return {month: verdict for month, verdict in self.verdicts.items() if verdict.state.is_known}


@dataclass(frozen=True)
class ImportResult:
    file: ReportFile
    fates: dict[str, list[Month]]  # its known months, by what became of them
    is_new: bool

    @property
    def heading(self) -> str:
        delivery = self.file.delivery
        summary = delivery.summaries[0]
        whose = summary.institution or "an institution that it does not name"
        return f"{delivery.file_name}: {summary.scope.report_id} of Release {delivery.release}, for {whose}"

    def details(self) -> Iterator[str]:
        file, known = self.file, list(self.file.known)
        for fate, months in self.fates.items():
            yield f"{fate}: {name_months(months)}."
        unknown = {month: verdict for month, verdict in file.verdicts.items() if month not in known}
        for words in exceptions.describe_months(unknown):
            yield f"Not taken. {words}"
        yield from map(str, file.delivery.exceptions)
        for plan in file.plans:
            figures = [plan.figures(month).totals for month in known]
            metrics = [metric for metric in plan.recipe.metrics if metric in plan.metrics]
            totals = ", ".join(f"{metric} {sum(each.get(metric, 0) for each in figures):,}" for metric in metrics)
            yield " ".join([f"{plan.recipe.name}: {totals}.", *plan.gaps(known)])


class Importer:
    """For one configured account."""

    def __init__(
        self, archive: Archive, config: Config, account: AccountRef, customer_id: str, now: float, hints: Hints
    ) -> None:
        """`customer_id` is the one that the ERM sends."""
        self._archive = archive
        self._config = config
        self._account = account
        self._now = now
        self._hints = hints
        credentials = config.credentials(account.provider, customer_id)
        older = config.release_5_credentials(account.provider, customer_id)
        self._secrets = secrets_in(credentials) + secrets_in(older)
        self._own_ids = {customer_id, credentials["customer_id"], older.get("customer_id", customer_id)}

    def read(self, name: str, file: IO[bytes], assumed: Filters) -> ReportFile:
        """Raises BadFile."""
        name = mask(clean(name), distinctive(self._secrets))[-_NAME_CHARACTERS:]
        reply = read_saved(file)
        try:
            if reply.problem:
                raise Refusal(1000, reply.problem)
            return self._taken_in(name, reply, assumed)
        except Untold as untold:
            raise BadFile(f"{name}: {untold.notice.data} {advice_on(untold, self._hints.assume)}") from None
        except Refusal as refusal:
            raise BadFile(f"{name}: {mask(refusal.notice.data, self._secrets)}") from None

    def _taken_in(self, name: str, reply: Reply, assumed: Filters) -> ReportFile:
        header, today = exceptions.usable_header(reply), day_of(self._now)
        months = _months_of(header)
        views = frozenset([header.report_id]).intersection(_MULTIMEDIA_REPORTS)
        source = "DR" if views else header.report_id[:2]
        if source not in SOURCE_METRICS:
            raise Refusal(3000, f"No legacy report is made from {header.report_id or 'a report with no Report_ID'}.")
        extract, evidence = take_in_saved(reply, _scope(reply, assumed), months, today, secrets=self._secrets)
        digest = hashlib.sha256(msgspec.json.encode([extract.summary, months, header.created], order="sorted"))
        for block in extract.blocks:
            digest.update(block)
        made_at = moment_of(datetime.combine(header.created, time())) if header.created else self._now
        delivery = Delivery(
            secrets.token_hex(16),
            Query(source, months),
            reply.release,
            min(made_at, self._now),
            [extract.summary],
            views,
            evidence.unexplained,
            file_name=name,
            digest=digest.hexdigest(),
        )
        file = ReportFile(delivery, extract.blocks, judge_months(evidence), _plans(delivery, self._recipes(source)))
        if not file.known:
            raise Refusal(3031, " ".join(["It shows no month's usage.", *exceptions.describe_months(file.verdicts)]))
        return file

    def _recipes(self, source: str) -> list[Recipe]:
        return recipes_of(source, self._config.reports, self._config.providers[self._account.provider].archive_until)

    def check_customers(self, files: Sequence[ReportFile]) -> None:
        """Each file must be of the customer that the account, its archive and the files before it name."""
        with self._archive.database.reading() as connection:
            deliveries = self._archive.deliveries_of(connection, self._account)
        held = [summary for delivery in deliveries for summary in delivery.summaries]
        ids = self._own_ids.union(*(each.customer_ids for each in held))
        names = {each.institution for each in held if each.institution}
        summaries = [(file.delivery.file_name, file.delivery.summaries[0]) for file in files]
        # Files with an ID come first, because they vouch for the institution's name.
        for file_name, summary in sorted(summaries, key=lambda pair: not pair[1].customer_ids):
            if summary.customer_ids:
                if not _share_one(summary.customer_ids, ids):
                    raise self._other_customer(file_name, min(summary.customer_ids, key=len), self._own_ids)
            elif summary.institution and names and not _share_one([summary.institution], names):
                raise self._other_customer(file_name, summary.institution, names)
            names.update(filter(None, [summary.institution]))

    def _other_customer(self, file_name: str, named: str, expected: Collection[str]) -> BadFile:
        ours = " or ".join(f'"{each}"' for each in sorted(expected))
        problem = f'{file_name}: its header names the customer "{named}", but this account is {ours}.'
        return BadFile(
            f"{mask(problem, self._secrets)} If the file is this account's all the same, {self._hints.any_customer}."
        )

    def store(self, files: Sequence[ReportFile], *, replaces: bool) -> list[ImportResult]:
        """Raises StoreError."""
        origin = Origin.REPLACING if replaces else Origin.IMPORT
        distinct = {file.delivery.digest: file for file in files}.values()
        oldest_first = sorted(distinct, key=lambda file: file.delivery.fetched_at)
        with self._archive.database.reading() as connection:
            arrivals = [self._arrival(connection, file, origin) for file in oldest_first]
        for arrival in arrivals:
            if arrival.verdicts:
                self._archive.write_blocks(arrival, self._now)
        with self._archive.database.writing() as connection:
            for arrival in arrivals:
                if arrival.verdicts:
                    recipes = self._recipes(arrival.delivery.query.source)
                    self._archive.make_current(connection, self._account, arrival, recipes, self._now)
            pairs = zip(oldest_first, arrivals, strict=True)
            return [self._result(connection, file, arrival.verdicts.keys()) for file, arrival in pairs]

    def _arrival(self, connection: Connection, file: ReportFile, origin: Origin) -> Arrival:
        """It leaves out the months that an earlier import of the same file has brought."""
        earlier = self._archive.imported_copies(connection, self._account, file.delivery.digest)
        if origin is Origin.REPLACING:
            earlier = [copy for copy in earlier if copy.origin == origin and copy.status == Status.CURRENT]
        done = {Month.stored(copy.month) for copy in earlier}
        verdicts = {month: verdict for month, verdict in file.known.items() if month not in done}
        return Arrival(file.delivery, [file.blocks], verdicts, origin=origin)

    def _result(self, connection: Connection, file: ReportFile, added: Collection[Month]) -> ImportResult:
        """A month counts if the ERM now gets any report from this file's copy of it."""
        delivery = file.delivery
        holdings = [
            self._archive.look_up(connection, self._account, plan.recipe, delivery.months) for plan in file.plans
        ]
        counting = {
            month
            for holding in holdings
            for month, held in holding.chosen.items()
            if any(each.digest == delivery.digest for each in held.plan.deliveries)
        }
        choice = upkeep.Choice(account_ids=[self._account.id], source=delivery.query.source)
        restatements = upkeep.restatements(connection, self._archive.database.keys, choice)
        restated = {Month.stored(each.month) for each in restatements if each.at == self._now}
        fates: dict[str, list[Month]] = {}
        for month in file.known:
            if month not in added:
                fate = "Imported before, so nothing has changed"
            elif month not in counting:
                fate = "Kept, but not used, since the archive has usage that goes before it"
            elif month in restated:
                fate = "Taken in place of other figures, which are kept as a restatement"
            else:
                fate = "Taken"
            fates.setdefault(fate, []).append(month)
        return ImportResult(file, fates, is_new=bool(added))


def _months_of(header: Header) -> MonthRange:
    if not header.first_month or not header.last_month or header.last_month < header.first_month:
        raise Refusal(3020, "Its header has no Begin_Date and End_Date in the form yyyy-mm-dd.")
    months = MonthRange(header.first_month, header.last_month)
    if len(months) > limits.MONTHS:
        raise Refusal(3020, f"Its dates span {len(months)} months; the limit is {limits.MONTHS}.")
    return months


def _scope(reply: Reply, assumed: Filters) -> Scope:
    """A file whose rows are all taken for journals says nothing of books."""
    scope = scope_of_saved(reply, assumed)
    limited = {name: values for name, values in assumed.items() if name == "Data_Type"}
    return msgspec.structs.replace(scope, filters={**limited, **scope.filters})


def _plans(delivery: Delivery, recipes: Sequence[Recipe]) -> list[Plan]:
    """A file is refused where its rows show usage, but do not tell which report it belongs in."""
    plans = [Plan(recipe, delivery) for recipe in recipes]
    answers = [plan for plan in plans if plan.is_answer]
    untold = [plan.refusal for plan in plans if isinstance(plan.refusal, Untold)]
    months = list(delivery.months)
    if untold and not any(plan.has_usage(months) for plan in answers):
        raise untold[0]
    if not answers:
        raise Refusal(3000, "It holds none of the metrics that a legacy report is made from.")
    return answers


def _share_one(some: Collection[str], others: Collection[str]) -> bool:
    return not set(map(key_of, some)).isdisjoint(map(key_of, filter(None, others)))
