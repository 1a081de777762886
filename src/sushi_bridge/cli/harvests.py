import time
from argparse import Namespace
from collections.abc import Sequence

from sqlalchemy import Connection

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.upkeep import Choice
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.choosing import choice_of, settings_of
from sushi_bridge.cli.running import opened_archive
from sushi_bridge.harvest import queue
from sushi_bridge.model.times import name_time
from sushi_bridge.store import harvests, heartbeats
from sushi_bridge.store.harvests import Harvest


def run(options: Namespace) -> int:
    settings, action = settings_of(options), options.action or "list"
    if action != "list" and not (options.ids or options.all or options.account or options.begin or options.end):
        raise Unusable(f"{action}: expected the IDs of harvests, --account, --begin, --end or --all")
    with opened_archive(settings) as archive:
        database = archive.database
        with database.reading() if action == "list" else database.writing() as connection:
            choice = choice_of(connection, database.keys, settings, options)
            found = _chosen(connection, choice, options)
            if action == "retry":
                said = _retry(connection, found, is_named=bool(options.ids))
            elif action == "forget":
                said = _forget(connection, found, choice, by_harvest=bool(options.ids or options.state))
    if action == "list":
        output.print_rows(list(map(_fields, found)), options.format, "No harvests.")
    else:
        print(said)
    return 0


def _chosen(connection: Connection, choice: Choice, options: Namespace) -> list[Harvest]:
    found: dict[str, Harvest] = {}
    for start in options.ids or [""]:
        condition = queue.matching(choice)
        matches = harvests.find(connection, id_start=start.lower(), states=options.state, condition=condition)
        if options.ids and (len(matches) != 1 or not start):
            problem = f'expected one harvest whose ID starts with "{start}", found {len(matches)}'
            raise Unusable(output.printable(problem))
        if options.ids:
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
