import logging
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
from tqdm import tqdm

from sushi_bridge.archive.copies import Holding
from sushi_bridge.cli import Unusable, options, output
from sushi_bridge.cli.choosing import chosen_accounts, jobs_of
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.gateway import Gateway
from sushi_bridge.harvest import states
from sushi_bridge.harvest.ahead import ConfigurationChanged, FetchingAhead
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month, MonthRange, MonthState, name_months
from sushi_bridge.model.notices import REFUSED_CREDENTIALS
from sushi_bridge.model.times import day_of, name_time
from sushi_bridge.store import heartbeats
from sushi_bridge.store.harvests import Harvest

_GOOD = ("complete", "no usage")
_LACKS = {
    MonthState.NOT_READY: "not ready",
    MonthState.GONE: "no longer held",
    MonthState.LEFT_OUT: "partial",
    MonthState.PARTIAL: "partial",
}
_NO_GATEWAY = "No gateway is running, so nothing is retried until `serve` starts or `harvest` runs again."


@click.command()
@options.config
@click.option("--provider", "providers", multiple=True, metavar="NAME", help="Else all.")
@click.option("--account", "accounts", multiple=True, metavar="ID", help="As the ERM sends it.")
@click.option("--report", "reports", multiple=True, help="Else each provider's `reports`.")
@click.option("--release", type=click.Choice(["4", "3", "2"]), default="4", show_default=True)
@options.begin
@click.option("--months", "length", type=click.IntRange(1, limits.MONTHS), help="In place of --begin. Else 12.")
@click.option("--end", type=options.month, metavar="YYYY-MM", help="Else last month.")
def run(
    config_path: Path,
    providers: Sequence[str],
    accounts: Sequence[str],
    reports: Sequence[str],
    release: str,
    begin: Month | None,
    length: int | None,
    end: Month | None,
) -> int:
    if begin and length:
        raise Unusable("expected --begin or --months, not both")
    live = load(config_path)
    start_service(logging.CRITICAL)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    summary, has_waiting = Counter[str](), False
    # It shares the gateway's queue, so it leaves the harvests of other providers alone.
    own = providers or [name for name, configured in live().accounts.items() if configured]
    with needing_the_store(), live, Gateway(live, takes=own.__contains__) as gateway:
        months = _months(begin, end, length or 12, Month.of(day_of(gateway.clock())))
        with_api = [each for each in chosen_accounts(live(), providers, accounts) if live().providers[each[0]].url]
        if not with_api:
            raise Unusable("there is nothing to harvest, since these accounts' providers have no url; use `import`")
        jobs = list(jobs_of(live(), with_api, reports, release, months))
        fetching = FetchingAhead(gateway.harvester, gateway.worker, gateway.providers, jobs)
        with tqdm(total=len(jobs), unit="report", disable=None, leave=False) as progress:
            try:
                for job, harvest in fetching:
                    outcome, detail = _outcome(gateway, job, harvest)
                    summary[outcome] += 1
                    has_waiting |= bool(harvest and harvest.state == "waiting")
                    progress.total = fetching.total
                    progress.update()
                    if outcome not in _GOOD:
                        progress.write(output.printable(f"{_subject(gateway, job, harvest)}: {detail}"))
            except ConfigurationChanged as changed:
                output.print_counts(summary)
                raise Unusable(f"the configuration of {changed} has changed meanwhile; run harvest again") from None
        output.print_counts(summary)
        if has_waiting and not _is_served(gateway):
            print(_NO_GATEWAY)
    return int(not summary.keys() <= set(_GOOD))


def _months(begin: Month | None, end: Month | None, length: int, this_month: Month) -> MonthRange:
    last = min(end or this_month, this_month.plus(-1))
    months = MonthRange(begin or last.plus(1 - length), last)
    if not months:
        raise Unusable(f"--begin {months.first}: expected a month up to {last}, the last that is asked for and over")
    if len(months) > limits.MONTHS:
        raise Unusable(f"the dates span {len(months)} months; the limit is {limits.MONTHS}")
    return months


def _subject(gateway: Gateway, job: Job, harvest: Harvest | None) -> str:
    """A refusal concerns the whole account."""
    account = f"{job.provider} {job.account(gateway.database.keys).label}"
    return account if harvest and harvest.number in REFUSED_CREDENTIALS else f"{account} {job.recipe.name}"


def _outcome(gateway: Gateway, job: Job, harvest: Harvest | None) -> tuple[str, str]:
    """Words for the summary, and the details."""
    if harvest and states.notice_for_client(harvest, gateway.clock()):
        notice, next_step = harvest.notice, ""
        if notice.number in REFUSED_CREDENTIALS:
            next_step = " Nothing more is asked for this account."
        elif harvest.state == "waiting" and _is_served(gateway):
            next_step = f" The gateway asks again at {name_time(harvest.due_at)}."
        return f"{notice.number} {notice.message}", f"{notice}{next_step}"
    holding = gateway.harvester.look_up(job)
    if refusal := next((held.plan.refusal for held in holding.chosen.values() if held.plan.refusal), None):
        return f"{refusal.notice.number} {refusal.notice.message}", str(refusal.notice)
    if holding.missing:
        return "some months not kept", f"not kept: {name_months(holding.missing)}"
    if held_back := holding.held_back:
        advice = "the earlier usage is kept; see `archive accept`"
        return "some months came back empty or partial", f"empty or partial now: {name_months(held_back)}; {advice}"
    found = {month: held.state for month, held in holding.chosen.items()}
    for state, words in _LACKS.items():
        if months := name_months(month for month in found if found[month] is state):
            return f"some months {words}", f"{words}: {months}{_why(holding, state)}"
    has_usage = any(held.plan.has_usage([month]) for month, held in holding.chosen.items())
    return "complete" if has_usage else "no usage", ""


def _why(holding: Holding, state: MonthState) -> str:
    month, held = next((month, held) for month, held in holding.chosen.items() if held.state is state)
    reason = " ".join(held.plan.gaps([month])) or held.copy.verdict.reason
    return f" ({reason.rstrip('.')})" if reason else ""


def _is_served(gateway: Gateway) -> bool:
    with gateway.database.reading() as connection:
        return heartbeats.any_gateway_runs(connection, gateway.clock())
