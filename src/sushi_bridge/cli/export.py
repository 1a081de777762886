import sys
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import click
from tqdm import tqdm

from sushi_bridge import config
from sushi_bridge.admin.held_answers import held_answer
from sushi_bridge.archive import Archive
from sushi_bridge.cli import options, output
from sushi_bridge.cli.choosing import chosen_accounts, jobs_of
from sushi_bridge.cli.running import opened_archive
from sushi_bridge.cli.saving import save_answer
from sushi_bridge.formats.sheets import files
from sushi_bridge.formats.sheets.cells import SheetError
from sushi_bridge.formats.sheets.writer import check_layout
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import INCOMPLETE, Unusable
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import printable
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.months.outcomes import Result, result_of
from sushi_bridge.store.deliveries import Damaged

_COMPLETE = "complete"
_NO_USAGE = "no usage, so no file"
_INCOMPLETE = "incomplete"
_MISSING = "missing"


@click.command(epilog="It exits with 0 if nothing is missing, and with 1 otherwise.")
@options.config
@click.option("--report", "reports", multiple=True, help="Such as JR1. Else each provider's `reports`.")
@click.option("--begin", type=options.month, required=True, metavar="YYYY-MM")
@click.option("--end", type=options.month, required=True, metavar="YYYY-MM")
@click.option("--provider", "providers", multiple=True, metavar="NAME", help="Else all.")
@click.option("--account", "accounts", multiple=True, metavar="ID", help="As the ERM sends it. Else all.")
@click.option("-o", "--output", "out", type=options.FILE, required=True, metavar="OUT", help="A file, or a folder.")
@click.option("--format", "form", type=click.Choice(list(files.ENDINGS)), help="Else by OUT's ending, or xlsx.")
def run(
    config_path: Path,
    reports: Sequence[str],
    begin: Month,
    end: Month,
    providers: Sequence[str],
    accounts: Sequence[str],
    out: Path,
    form: str | None,
) -> int:
    """Write reports from the archive to files. No provider is called."""
    settings, now = config.load(config_path), time.time()
    months = ReportRequest(begin=str(begin), end=str(end)).months()
    chosen = chosen_accounts(settings, providers, accounts)
    named = jobs_of(settings, chosen, reports, "4", months.ended_before(day_of(now)))
    # A report that is named twice would be written twice, and might then be loaded twice.
    jobs = list({(job.provider, job.requester.customer_id, job.recipe.name): job for job in named}.values())
    if not jobs:
        raise Unusable("these providers have no `reports`; name one with --report")
    is_file = not out.is_dir() and (out.exists() or output.names_a_format(out))
    form = output.format_of(form, out if is_file else None, list(files.ENDINGS), "xlsx")
    if is_file and len(jobs) > 1:
        advice = "Name a folder, or choose one with --account and --report"
        raise Unusable(f"{out}: there are {len(jobs)} reports. {advice}")
    if reports and form != "xml":
        for job in jobs:
            check_layout(job.recipe.name, job.release, form)
    with opened_archive(settings) as archive:
        if is_file:
            return _write_file(archive, jobs[0], months, out, form, now)
        return _write_folder(archive, jobs, months, out, form, now)


def _held_answer(archive: Archive, job: Job, months: MonthRange, now: float) -> Answer:
    customer_id = job.requester.customer_id
    request = ReportRequest(job.recipe.name, job.release, str(months.first), str(months.last), customer_id)
    return held_answer(archive, job.account(archive.keys), job.recipe, request, now)


def _write_file(archive: Archive, job: Job, months: MonthRange, path: Path, form: str, now: float) -> int:
    had_file = output.has_content(path)
    answer = _held_answer(archive, job, months, now)
    is_whole = save_answer(answer, form, path, datetime.fromtimestamp(now, UTC))
    # After a success, an earlier file would pass for this report.
    is_done = is_whole or (result_of(answer) is Result.NO_USAGE and not had_file)
    return int(not is_done)


def _write_folder(
    archive: Archive, jobs: Sequence[Job], months: MonthRange, folder: Path, form: str, now: float
) -> int:
    with output.naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    summary = Counter[str]()
    names = set[str]()
    file_count = 0
    for job in tqdm(jobs, unit="report", disable=None, leave=False):
        label = job.account(archive.database.keys).label
        try:
            answer = _held_answer(archive, job, months, now)
            written = files.files_of(answer, form, datetime.fromtimestamp(now, UTC))
            for each in written:
                name = _unused(files.file_name(job.provider, label, job.recipe.name, each.months, form), names)
                output.write(each.chunks, folder / name)
                file_count += 1
            outcome, details = _outcome(answer, written)
        except (SheetError, Damaged) as error:
            outcome, details = _MISSING, f"{error}."
        summary[outcome] += 1
        if outcome != _COMPLETE:
            tqdm.write(printable(f"{label} at {job.provider}, {job.recipe.name}: {outcome}. {details}"), sys.stdout)
    print(f"Files written to {folder}: {file_count}")
    output.print_counts(summary)
    return int(bool(summary[_INCOMPLETE] or summary[_MISSING]))


def _unused(name: str, used: set[str]) -> str:
    """Windows and macOS take two IDs that differ only in letter case for one."""
    stem, _, ending = name.rpartition(".")
    number = 1
    while name.lower() in used:
        number += 1
        name = f"{stem}_{number}.{ending}"
    used.add(name.lower())
    return name


def _outcome(answer: Answer, written: Sequence[files.Written]) -> tuple[str, str]:
    """Words for the summary, and the details."""
    if result_of(answer) is Result.NO_USAGE:
        return _NO_USAGE, ""
    if not answer.report:
        return _MISSING, answer.notices[0].data
    gaps = [notice.data for notice in answer.notices if notice.number in INCOMPLETE]
    if left_out := files.months_left_out(answer, written):
        gaps.append(f"No file has {left_out}.")
    if gaps:
        return _INCOMPLETE, " ".join(gaps)
    return _COMPLETE, ""
