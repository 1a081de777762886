"""Comparing two copies of one month in the archive."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.storage import AccountRef, Archive
from sushi_bridge.config import Config
from sushi_bridge.intake.saved import JudgedReply
from sushi_bridge.model.months import Month, Verdict
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import name_time
from sushi_bridge.months.copies import Status
from sushi_bridge.reports.answers import JudgedMonth
from sushi_bridge.reports.catalogue import find_recipe, recipes_of
from sushi_bridge.reports.plans import Plan
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import accounts, copies
from sushi_bridge.tools.compare.comparison import Comparison, compare
from sushi_bridge.tools.compare.counts import listed
from sushi_bridge.tools.compare.inputs import Choices, Incomparable, Input, Setting
from sushi_bridge.tools.compare.sentences import compare_totals


class ChangedMonth(NamedTuple):
    account: AccountRef
    month: Month
    reports: Sequence[str]  # whose figures have changed, or may have


def changed_months(
    connection: Connection, keys: Keys, choice: upkeep.Choice, limit: int | None = None
) -> list[ChangedMonth]:
    """The months that have been restated or of which a copy is held back, with the latest change first."""
    is_held_back = copies.c.status == Status.HELD_BACK
    changed_at = case((is_held_back, copies.c.fetched_at), else_=copies.c.replaced_at)
    query = select(accounts, copies.c.month).join(copies, copies.c.account == accounts.c.id)
    query = query.where(choice.of_copies, changed_at > 0).group_by(*accounts.c, copies.c.month)
    query = query.order_by(func.max(changed_at).desc(), copies.c.month).limit(limit)
    found = []
    for *fields, stored_month in connection.execute(query).all():
        account, month = AccountRef(*fields), Month.stored(stored_month)
        own = upkeep.Choice(account_ids=[account.id], first=month, last=month)
        # No record says which reports a copy that is held back would change, so its source's first one is offered.
        reports = [
            recipes_of(copy.source, (), 0)[0].name
            for copy in upkeep.held_back(connection, own)
            if copy.account == account.id
        ]
        for restated in upkeep.restatements(connection, keys, own):
            if restated.account.id == account.id:
                reports += [change.report for change in restated.changes]
        found.append(ChangedMonth(account, month, list(dict.fromkeys(reports))))
    return found


def compare_copies(archive: Archive, config: Config, changed: ChangedMonth, choices: Choices) -> Comparison:
    """In the chosen report, or else in the first that has changed. Raises Incomparable, StoreError and Damaged."""
    provider = config.providers.get(changed.account.provider)
    request = ReportRequest(choices.report or next(iter(changed.reports), "JR1"), choices.release or "4")
    try:
        recipe = find_recipe(request, config.reports, provider.archive_until if provider else 0)
    except Refusal as refusal:
        raise Incomparable(refusal.notice.data, "Choose another with {}.", Setting.REPORT) from None
    old, new = _old_and_new(archive, changed, recipe)
    comparison = compare(old, new, replace(choices, is_one_customer=True))
    # The question is what has changed, and not what each copy's total consists of.
    comparison.answers = compare_totals(comparison.totals, [side.name for side in comparison.both])
    if others := [name for name in changed.reports if name != recipe.name]:
        comparison.notes.append(f"This month has also changed in {listed(others)}.")
    return comparison


def _old_and_new(archive: Archive, changed: ChangedMonth, recipe: Recipe) -> tuple[Input, Input]:
    """The current copy and one that is held back, or else the copy that was last replaced and the current one."""
    with archive.database.reading() as connection:
        kept = upkeep.copies_of_month(connection, archive, changed.account.id, recipe, changed.month)
    current, held_back, replaced = [], [], []
    for each in sorted(kept, key=lambda each: -each.copy.replaced_at):
        copy = each.copy
        plan = Plan(recipe, each.delivery) if each.delivery else None
        if not plan or not plan.is_answer or plan.refusal:
            continue
        months = {changed.month: JudgedMonth(plan, Verdict(copy.month_state, copy.reason))}
        given = Input(f"the copy of {name_time(copy.fetched_at)}", JudgedReply(plan, months, archive.read_blocks))
        if copy.status == Status.CURRENT:
            current.append(given)
        elif copy.status == Status.HELD_BACK:
            held_back.append(given)
        elif copy.replaced_at:
            replaced.append(given)
    if current and held_back:
        return current[0], held_back[0]
    if current and replaced:
        return replaced[0], current[0]
    problem = f"The archive does not hold two copies of {changed.month} that give {recipe.name}."
    raise Incomparable(problem, "Choose another report with {}.", Setting.REPORT)
