from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import click

from sushi_bridge.cli import options, output, progress
from sushi_bridge.cli.saving import save_answer
from sushi_bridge.formats.sheets.files import ENDINGS
from sushi_bridge.formats.sushi.requests import plain_release
from sushi_bridge.intake.saved import advice_on, read_saved, translate_saved
from sushi_bridge.model.notices import Refusal, UnreadableItem, Unusable
from sushi_bridge.model.request import Filters, ReportRequest
from sushi_bridge.model.usage import Answer, Header, Reply
from sushi_bridge.reports.catalogue import find_recipe
from sushi_bridge.reports.exceptions import usable_header
from sushi_bridge.reports.selection import Untold, scope_of_saved


@click.command()
@click.argument("path", type=options.FILE, metavar="FILE")
@options.report
@options.release
@click.option("--begin", default="", metavar="YYYY-MM")
@click.option("--end", default="", metavar="YYYY-MM")
@options.output
@click.option("--format", "form", type=click.Choice(list(ENDINGS)), help="Else by OUT's ending, or xml.")
@options.archive_until
@options.assume
def run(
    path: Path,
    report: str,
    release: str,
    begin: str,
    end: str,
    out: Path | None,
    form: str | None,
    archive_until: int | None,
    assumed: Filters,
) -> int:
    output.keep_input(path, out)
    form = output.format_of(form, out, list(ENDINGS), "xml")
    with output.opened(path) as file:
        reply = read_saved(file)
    if reply.problem:
        raise Unusable(f"{path}: {reply.problem}")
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
    save_answer(answer, form, out, now)
    return int(not answer.report)


def _convert(
    path: Path, reply: Reply, request: ReportRequest, archive_until: int, assumed: Filters, today: date
) -> Answer:
    try:
        recipe = find_recipe(request, (), archive_until, archive_hint="give --archive-until")
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} needs a report for each member, and a file holds only one.")
        request = replace(request, report=recipe.name)
        usable_header(reply)
        if not (request.begin and request.end):
            problem = "its header has no Begin_Date and End_Date in the form yyyy-mm-dd"
            raise Unusable(f"{path}: {problem}; give --begin and --end")
        return translate_saved(request, recipe, reply, scope_of_saved(reply, assumed), today)
    except UnreadableItem as unreadable:
        raise Unusable(f"{path}: {unreadable.notice.data}") from None
    except Untold as untold:
        data = f"{untold.notice.data} {advice_on(untold, ', with --assume')}"
        return Answer(request, [replace(untold.notice, data=data)])
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
