from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import click

from sushi_bridge.archive.saved import saved_recipe, translate_saved
from sushi_bridge.cli import Unusable, options, output, progress
from sushi_bridge.counter.body import WINDOW_BYTES
from sushi_bridge.counter.reply import stream_reply
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Filters, ReportRequest
from sushi_bridge.model.usage import Answer, Header, Reply
from sushi_bridge.sushi.requests import Dialect, plain_release
from sushi_bridge.sushi.responses import write_response
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.selection import scope_of_saved


@click.command()
@click.argument("path", type=options.FILE, metavar="FILE")
@options.report
@options.release
@click.option("--begin", default="", metavar="YYYY-MM")
@click.option("--end", default="", metavar="YYYY-MM")
@options.output
@options.archive_until
@options.assume
def run(
    path: Path,
    report: str,
    release: str,
    begin: str,
    end: str,
    out: Path | None,
    archive_until: int | None,
    assumed: Filters,
) -> int:
    with output.naming(path), path.open("rb") as file:
        reply, _ = stream_reply(iter(partial(file.read, WINDOW_BYTES), b""))
    if reply.problem:
        raise Unusable(output.printable(f"{path}: {reply.problem}"))
    output.keep_input(path, out)
    reply = replace(reply, batches=progress.of_batches(reply.batches, "Reading"))
    header, now = reply.header or Header(), datetime.now(UTC)
    request = ReportRequest(
        report,
        plain_release(release),
        begin=begin or str(header.first_month or ""),
        end=end or str(header.last_month or ""),
        customer_id=header.customer_id,
        customer_name=header.institution,
    )
    answer = _convert(path, reply, request, archive_until or 0, assumed, now.date())
    for notice in answer.notices:
        output.tell("Warning" if answer.report else "Error", notice.number, notice.message, notice.data)
    write = output.write if answer.report else output.write_failure
    write(write_response(answer, Dialect(), now), out)
    return 0 if answer.report else 1


def _convert(
    path: Path, reply: Reply, request: ReportRequest, archive_until: int, assumed: Filters, today: date
) -> Answer:
    try:
        recipe = saved_recipe(request, archive_until)
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} needs a report for each member, and a file holds only one.")
        request = replace(request, report=recipe.name)
        usable_header(reply)
        if not (request.begin and request.end):
            problem = "its header has no Begin_Date and End_Date in the form yyyy-mm-dd"
            raise Unusable(f"{path}: {problem}; give --begin and --end")
        return translate_saved(request, recipe, reply, scope_of_saved(reply, assumed), today)
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
