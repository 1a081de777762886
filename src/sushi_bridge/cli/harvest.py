import logging
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

from tqdm import tqdm

from sushi_bridge.bridge import Bridge
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.config import Config
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.model.months import Month, MonthRange, MonthState, months_in
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import day_of
from sushi_bridge.translation.translate import Counted

_GOOD = ("complete", "no usage")
_LACKS = {MonthState.NOT_READY: "not ready", MonthState.GONE: "no longer held", MonthState.PARTIAL: "partial"}


def run(options: Namespace) -> int:
    live = load(options.config)
    settings = live()
    start_service(logging.CRITICAL)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    summary = Counter[str]()

    def its_own() -> Config:
        """It shares the gateway's queue, so it follows the same edits and leaves other providers alone."""
        wanted = options.provider or [name for name, accounts in settings.accounts.items() if accounts]
        return replace(live(), providers={name: each for name, each in live().providers.items() if name in wanted})

    with needing_the_store(), live, Bridge(its_own) as bridge:
        last = Month.of(day_of(bridge.clock())).plus(-1)
        orders = list(_orders(settings, options, MonthRange(last.plus(1 - options.months), last)))
        with tqdm(total=len(orders), unit="report", disable=None, leave=False) as progress:
            for order, standing in _with_members(bridge, orders, progress):
                outcome, detail = _outcome(order, standing)
                summary[outcome] += 1
                progress.update()
                if outcome not in _GOOD:
                    progress.write(output.printable(f"{order.provider} {order.account} {order.recipe.name}: {detail}"))
    for outcome, number in summary.most_common():
        print(f"{number:6}  {outcome}")
    return int(not summary.keys() <= set(_GOOD))


def _orders(settings: Config, options: Namespace, months: MonthRange) -> Iterator[Order]:
    if unknown := set(options.provider) - settings.providers.keys():
        raise Unusable(f"--provider {min(unknown)}: expected one of {', '.join(settings.providers)}")
    accounts = [(name, each) for name in options.provider or settings.accounts for each in settings.accounts[name]]
    if not accounts:
        raise Unusable("there are no accounts to harvest; add a [providers.NAME.accounts.CUSTOMER_ID] table for each")
    for provider, customer in accounts:
        for report in options.report or settings.providers[provider].reports:
            try:
                yield Order.of(settings, provider, ReportRequest(report, options.release, customer_id=customer), months)
            except Refusal as refusal:
                raise Unusable(f"{provider}: {refusal.notice.data}") from None


def _with_members(bridge: Bridge, orders: list[Order], progress: "tqdm[NoReturn]") -> Iterator[tuple[Order, Standing]]:
    """A list of members gives way to its members' reports."""
    members: list[Order] = []
    for order, standing in bridge.harvester.fetch_ahead(orders):
        listed = bridge.harvester.open(order, standing) if order.recipe.by_member and not standing.notice else None
        if listed and not isinstance(listed, Counted):
            members += filter(None, map(order.for_member, listed))
            progress.total = (progress.total or 0) + len(listed) - 1
        else:
            yield order, standing
    yield from bridge.harvester.fetch_ahead(members)


def _outcome(order: Order, standing: Standing) -> tuple[str, str]:
    if notice := standing.notice:
        return f"{notice.number} {notice.message}", str(notice)
    states = standing.reply.states_of(order.months) if standing.reply else ""
    for state, words in _LACKS.items():
        if months := months_in(state, order.months, states):
            return f"some months {words}", f"{words}: {months}"
    return _GOOD[MonthState.USAGE not in states], ""
