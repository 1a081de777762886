import logging
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

import msgspec
from sqlalchemy import Connection

from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.running import load, needing_the_store
from sushi_bridge.harvest import managing
from sushi_bridge.model.times import name_time
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database
from sushi_bridge.store.harvests import Harvest


def run(options: Namespace) -> int:
    if not options.config:
        raise Unusable("harvests: expected --config FILE")
    options.action = options.action or "list"
    settings = load(options.config)()
    logging.disable()  # the error is printed once, below
    if options.action != "list" and not (options.ids or options.all):
        raise Unusable(f"{options.action}: expected the IDs of harvests, or --all")
    database = Database(settings.state_dir, settings.server.database_url)
    transaction = database.reading if options.action == "list" else database.writing
    with needing_the_store(), closing(database), transaction() as connection:
        found = _chosen(connection, options)
        if options.action == "retry":
            found = _retry(connection, found, named=bool(options.ids))
        elif options.action == "forget":
            for harvest in found:
                managing.forget(connection, harvest)
    if options.action == "list":
        _print(found, options.format)
    else:
        print(f"{'Due now' if options.action == 'retry' else 'Forgotten'}: {len(found)}")
    return 0


def _chosen(connection: Connection, options: Namespace) -> list[Harvest]:
    found = []
    for start in options.ids or [""]:
        matches = harvests.find(connection, id_start=start.lower(), provider=options.provider, states=options.state)
        if options.ids and (len(matches) != 1 or not start):
            raise Unusable(
                output.printable(f'expected one harvest whose ID starts with "{start}", found {len(matches)}')
            )
        found += matches
    return found


def _retry(connection: Connection, found: Sequence[Harvest], *, named: bool) -> list[Harvest]:
    for harvest in found:
        if managing.can_retry(harvest):
            managing.retry(connection, harvest, time.time())
        elif named:
            why = "" if harvest.state == "running" else ", and its credentials are erased; forget it, and ask again"
            raise Unusable(f"{harvest.id[:12]} is {harvest.state}{why}")
    return list(filter(managing.can_retry, found))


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
        "reason": managing.reason(harvest),
    }


def _print(found: Sequence[Harvest], form: str) -> None:
    listed = list(map(_fields, found))
    if form == "json":
        output.write([msgspec.json.format(msgspec.json.encode(listed)), b"\n"], None)
    elif not listed:
        print("No harvests.", file=sys.stderr)
    else:
        rows = [
            [name.replace("_", " ").upper() for name in listed[0]],
            *([*map(str, each.values())] for each in listed),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print(output.printable("  ".join(map(str.ljust, row, widths)).rstrip()))
