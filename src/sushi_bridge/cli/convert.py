from argparse import Namespace
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial

from sushi_bridge.archive.saved import saved_recipe, translate_saved
from sushi_bridge.cli import Unusable, output, progress
from sushi_bridge.cli.inputs import assumptions
from sushi_bridge.counter.body import WINDOW_BYTES
from sushi_bridge.counter.reply import stream_reply
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Answer, Header, Reply
from sushi_bridge.sushi.requests import Dialect, plain_release
from sushi_bridge.sushi.responses import write_response
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.selection import scope_of_saved


def run(options: Namespace) -> int:
    with output.naming(options.file), options.file.open("rb") as file:
        reply, _ = stream_reply(iter(partial(file.read, WINDOW_BYTES), b""))
    if reply.problem:
        raise Unusable(output.printable(f"{options.file}: {reply.problem}"))
    output.keep_input(options.file, options.output)
    reply = replace(reply, batches=progress.of_batches(reply.batches, "Reading"))
    now = datetime.now(UTC)
    answer = _convert(reply, options, now.date())
    for notice in answer.notices:
        output.tell("Warning" if answer.report else "Error", notice.number, notice.message, notice.data)
    write = output.write if answer.report else output.write_failure
    write(write_response(answer, Dialect(), now), options.output)
    return 0 if answer.report else 1


def _convert(reply: Reply, options: Namespace, today: date) -> Answer:
    header = reply.header or Header()
    request = ReportRequest(
        options.report,
        plain_release(options.release),
        begin=options.begin or str(header.first_month or ""),
        end=options.end or str(header.last_month or ""),
        customer_id=header.customer_id,
        customer_name=header.institution,
    )
    try:
        recipe = saved_recipe(request, options.archive_until)
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} needs a report for each member, and a file holds only one.")
        request = replace(request, report=recipe.name)
        usable_header(reply)
        if not (request.begin and request.end):
            problem = "its header has no Begin_Date and End_Date in the form yyyy-mm-dd"
            raise Unusable(f"{options.file}: {problem}; give --begin and --end")
        return translate_saved(request, recipe, reply, scope_of_saved(reply, assumptions(options.assume)), today)
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
