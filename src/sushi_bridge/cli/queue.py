import time
from collections.abc import Sequence
from pathlib import Path

import click
from sqlalchemy import Connection

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.upkeep import Choice
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.choosing import Wanted, with_choosing_options
from sushi_bridge.cli.running import load, opened_archive
from sushi_bridge.harvest import queue
from sushi_bridge.model.months import Month
from sushi_bridge.model.times import name_time
from sushi_bridge.store import harvests, heartbeats
from sushi_bridge.store.harvests import Harvest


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
        with database.reading() if action == "list" else database.writing() as connection:
            choice = wanted.choice(connection, database.keys, settings)
            found = _chosen(connection, choice, ids, states)
            if action == "retry":
                said = _retry(connection, found, is_named=bool(ids))
            elif action == "forget":
                said = _forget(connection, found, choice, by_harvest=bool(ids or states))
    if action == "list":
        output.print_rows(list(map(_fields, found)), form, "No harvests.")
    else:
        print(said)
    return 0


def _chosen(connection: Connection, choice: Choice, ids: Sequence[str], states: Sequence[str]) -> list[Harvest]:
    found: dict[str, Harvest] = {}
    for start in ids or [""]:
        matches = harvests.find(connection, id_start=start.lower(), states=states, condition=queue.matching(choice))
        if ids and (len(matches) != 1 or not start):
            problem = f'expected one harvest whose ID starts with "{start}", found {len(matches)}'
            raise Unusable(output.printable(problem))
        if ids:
            matches = queue.with_members(connection, matches[0])
        found.update((each.id, each) for each in matches)
    return list(found.values())


def _retry(connection: Connection, found: Sequence[Harvest], *, is_named: bool) -> str:
    has_members = any(each.lists_members for each in found) and any(map(queue.can_retry, found))
    now, due = time.time(), 0
    for harvest in found:
        if queue.can_retry(harvest):
            queue.retry(connection, harvest, now)
            due += 1
        elif is_named and not has_members:
            why = "" if harvest.state == "running" else ", and its credentials are erased; forget it, and ask again"
            raise Unusable(f"{harvest.id[:12]} is {harvest.state}{why}")
    is_idle = due and not heartbeats.any_gateway_runs(connection, now)
    return f"Due now: {due}" + ("\nNo gateway is running, so they wait until one starts." if is_idle else "")


def _forget(connection: Connection, found: Sequence[Harvest], choice: Choice, *, by_harvest: bool) -> str:
    """Chosen by account or month, exactly those months become stale, even where their harvest is long gone."""
    for harvest in found:
        if by_harvest:
            queue.forget(connection, harvest)
        else:
            harvests.remove(connection, harvest)
    stale = 0 if by_harvest else upkeep.mark_stale(connection, choice)
    return f"Forgotten: {len(found)}" + (f"\nMonths that will be asked for again: {stale}" if stale else "")


def _fields(harvest: Harvest) -> dict[str, str | int]:
    return {
        "id": harvest.id[:12],
        "provider": harvest.provider,
        "account": harvest.account,
        "report": f"{harvest.report} members" if harvest.lists_members else harvest.report,
        "months": str(harvest.months),
        "state": harvest.state,
        "attempts": harvest.attempts,
        "failures": harvest.failures,
        "next_attempt": name_time(harvest.due_at) if harvest.state == "waiting" else "",
        "reason": harvest.reason,
    }
