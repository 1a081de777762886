import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from sushi_bridge import config
from sushi_bridge.admin.attention.channels import NotSent, configured_channels
from sushi_bridge.admin.attention.daily import send_now
from sushi_bridge.admin.attention.entries import (
    ACKNOWLEDGED,
    AttentionList,
    Entry,
    as_json,
    as_lines,
    unreadable_configuration,
)
from sushi_bridge.archive import Archive
from sushi_bridge.cli import options, output
from sushi_bridge.cli.running import opened_store
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.text import printable
from sushi_bridge.store import StoreError
from sushi_bridge.store.database import Database
from sushi_bridge.twins import follow_twins

_MOST_ITEMS = 10  # of each entry in the text


@click.command()
@options.config
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--all", "shows_all", is_flag=True, help="Print every line, and what you have acknowledged too.")
@click.option("--acknowledge", "ids", multiple=True, metavar="ID", help="Take this entry off the list.")
@click.option("--send", is_flag=True, help="Send the list by the configured email and webhook now.")
def run(config_path: Path, form: str, shows_all: bool, ids: Sequence[str], send: bool) -> int:
    """List what needs attention. The exit status is 0 if all is well, and 1 if something does."""
    try:
        settings = config.load(config_path)
    except config.ConfigError as error:
        if ids or send:
            raise Unusable(error) from None
        _print([unreadable_configuration(str(error))], form, shows_all=shows_all)
        return 1
    with opened_store(settings) as database:
        with suppress(StoreError):  # The list names the cause.
            follow_twins(Archive(database), settings)
        attention = AttentionList(database, settings, time.time())
        if ids:
            attention.mark_as_known(_chosen(attention.entries(), ids), ACKNOWLEDGED)
        entries = attention.entries()
        acknowledged = attention.acknowledged() if shows_all else []
        _print([*entries, *acknowledged], form, shows_all=shows_all)
        if send:
            _send(database, settings, entries)
    return int(bool(entries))


def _chosen(entries: Sequence[Entry], ids: Sequence[str]) -> list[Entry]:
    by_id = {entry.id: entry for entry in entries if entry.can_be_acknowledged}
    wanted = [each.strip("[]").lower() for each in ids]
    if unknown := [each for each in wanted if each not in by_id]:
        problem = f"--acknowledge {unknown[0]}: no entry has this ID. An ID changes with its entry, so list them again"
        raise Unusable(problem)
    return [by_id[each] for each in wanted]


def _print(entries: Sequence[Entry], form: str, *, shows_all: bool) -> None:
    if form == "json":
        is_well = all(entry.is_acknowledged for entry in entries)
        document = {"all_is_well": is_well, "entries": list(map(as_json, entries))}
        output.write([json.dumps(document, indent=2, ensure_ascii=False).encode(), b"\n"], None)
        return
    for line in as_lines(entries, None if shows_all else _MOST_ITEMS):
        print(printable(line))
    if any(entry.can_be_acknowledged for entry in entries):
        print("\nTo take an entry off the list, add --acknowledge with the ID that stands in its brackets.")


def _send(database: Database, settings: config.Config, entries: Sequence[Entry]) -> None:
    channels, problems = configured_channels(settings), []
    if not channels:
        raise Unusable("--send: expected email_to or webhook_url in the [notify] table")
    for channel in channels:
        try:
            send_now(database, settings, channel, entries)
        except NotSent as error:
            problems.append(f"The list was not sent by {channel}. {error}")
        else:
            print(f"The list was sent by {channel}.", file=sys.stderr)
    if problems:
        raise Unusable(" ".join(problems))
