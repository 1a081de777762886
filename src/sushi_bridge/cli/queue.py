import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click
from sqlalchemy import Connection

from sushi_bridge.admin.attention.advice import Advisor, NextSteps
from sushi_bridge.archive import upkeep
from sushi_bridge.archive.upkeep import Choice
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.choosing import Wanted, listing_order, with_choosing_options
from sushi_bridge.cli.running import load, opened_archive
from sushi_bridge.config import Config
from sushi_bridge.harvest import queue
from sushi_bridge.harvest.labels import Labels
from sushi_bridge.model.months import Month
from sushi_bridge.model.times import name_time
from sushi_bridge.store import harvests, heartbeats
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.keys import Keys

_ID_CHARACTERS = 12


@click.command()
@click.argument("action", type=click.Choice(["list", "retry", "forget"]), default="list")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@with_choosing_options
@click.option("--state", "states", type=click.Choice(["waiting", "running", "done", "failed"]), multiple=True)
@click.option("--all", "takes_all", is_flag=True, help="Retry or forget all that the other options leave.")
def run(
    action: str,
    ids: Sequence[str],
    config_path: Path,
    provider: str,
    account: str,
    begin: Month | None,
    end: Month | None,
    form: str,
    states: Sequence[str],
    takes_all: bool,
) -> int:
    """List the gateway's harvests, make them due now with `retry`, or remove them with `forget`.

    The months of a forgotten harvest are asked for again. The start of an ID is enough.
    """
    wanted, settings = Wanted(provider, account, begin, end), load(config_path)()
    if action != "list" and not (ids or takes_all or account or begin or end):
        raise Unusable(f"{action}: expected the IDs of harvests, --account, --begin, --end or --all")
    with opened_archive(settings) as archive:
        database = archive.database
        if action == "list":
            with database.reading() as connection:
                found = _chosen(connection, wanted.choice(connection, database.keys, settings), ids, states)
                labels = Labels(connection, settings, database.keys)
            _list(found, settings, database.keys, labels, form)
            return 0
        with database.writing() as connection:
            choice = wanted.choice(connection, database.keys, settings)
            found = _chosen(connection, choice, ids, states)
            if action == "retry":
                result = _retry(connection, found, is_named=bool(ids))
            elif ids or states:
                result = _forget_harvests(connection, found)
            else:
                result = _forget_months(connection, found, choice, settings)
    print(result)
    return 0


def _chosen(connection: Connection, choice: Choice, ids: Sequence[str], states: Sequence[str]) -> list[Harvest]:
    if not ids:
        return harvests.find(connection, states=states, condition=queue.matching(choice))
    found: dict[str, Harvest] = {}
    for start in ids:
        matches = harvests.find(connection, id_start=start.lower(), states=states, condition=queue.matching(choice))
        if len(matches) != 1 or not start:
            problem = f'expected one harvest whose ID starts with "{start}", found {len(matches)}'
            raise Unusable(output.printable(problem))
        found.update((each.id, each) for each in queue.with_members(connection, matches[0]))
    return list(found.values())


def _list(found: Sequence[Harvest], settings: Config, keys: Keys, labels: Labels, form: str) -> None:
    """Within an account, the newest comes first. A table is followed by its advice, and JSON has it in each row."""
    advisor, steps, rows = Advisor(settings, keys), NextSteps(settings), []
    for harvest in sorted(found, key=lambda each: listing_order(each.provider, each.account)):
        customer_id = advisor.customer_id(harvest.provider, harvest.account_id, harvest.account)
        label = labels.shown(harvest.account)
        row = _fields(harvest, label)
        if form == "json":
            row["next_step"] = advisor.advice(harvest.number, harvest.provider, harvest.account_id, label)
        else:
            steps.add(harvest.provider, harvest.number, customer_id, label)
        rows.append(row)
    output.print_rows(rows, form, "No harvests.")
    for line in steps.lines():
        print(output.printable(line), file=sys.stderr)


def _fields(harvest: Harvest, label: str) -> dict[str, str | int]:
    report, next_attempt = harvest.report, ""
    if harvest.lists_members:
        report += " members"
    if harvest.state == "waiting":
        next_attempt = name_time(harvest.due_at)
    return {
        "account": label,
        "provider": harvest.provider,
        "report": report,
        "months": str(harvest.months),
        "id": harvest.id[:_ID_CHARACTERS],
        "state": harvest.state,
        "attempts": harvest.attempts,
        "failures": harvest.failures,
        "next_attempt": next_attempt,
        "reason": harvest.reason,
    }


def _retry(connection: Connection, found: Sequence[Harvest], *, is_named: bool) -> str:
    now, due = time.time(), list(filter(queue.can_retry, found))
    # A consortium's own harvest may be done while some of its members' can be retried.
    stands_for_members = due and any(each.lists_members for each in found)
    if is_named and not stands_for_members:
        for harvest in found:
            _check_retry(harvest)
    for harvest in due:
        queue.retry(connection, harvest, now)
    if due and not heartbeats.any_gateway_runs(connection, now):
        return f"Due now: {len(due)}\nNo gateway is running, so they wait until one starts."
    return f"Due now: {len(due)}"


def _check_retry(harvest: Harvest) -> None:
    problem = f"{harvest.id[:_ID_CHARACTERS]} is {harvest.state}"
    if harvest.state == "running":
        raise Unusable(problem)
    if not queue.can_retry(harvest):
        raise Unusable(f"{problem}, and its credentials are erased; forget it, and ask again")


def _forget_harvests(connection: Connection, found: Sequence[Harvest]) -> str:
    for harvest in found:
        queue.forget(connection, harvest)
    return f"Forgotten: {len(found)}"


def _forget_months(connection: Connection, found: Sequence[Harvest], choice: Choice, settings: Config) -> str:
    """Exactly the chosen months become stale, even where their harvest is long gone."""
    for harvest in found:
        harvests.remove(connection, harvest)
    upkeep.mark_stale(connection, choice)
    with_api = [name for name, provider in settings.providers.items() if provider.url]
    if stale := upkeep.count_fetched(connection, choice, with_api):
        return f"Forgotten: {len(found)}\nMonths that will be asked for again: {stale}"
    return f"Forgotten: {len(found)}"
