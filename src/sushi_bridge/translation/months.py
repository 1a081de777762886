"""Telling "no usage" from "not yet" from "no longer".

A month with usage is known. Each empty month goes down RULES, and the first rule that fits decides.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.model.usage import Header

PROCESSING_DAYS = 28  # the Code gives providers four weeks
YEARS_KEPT = 2  # and makes them keep this year and the two before


class State(Enum):
    """Each value is the exception that tells of such a month. An empty report gets the first that occurs."""

    NOT_READY = 3031
    GONE = 3032
    INCOMPLETE = 3040
    KNOWN = 3030


@dataclass(frozen=True)
class Evidence:
    asked: MonthRange
    today: date
    used: Collection[Month] = ()
    header: Header = Header()  # noqa: RUF009 (frozen)
    exceptions: Sequence[ProviderException] = ()
    window: MonthRange | None = None

    @property
    def has_empty_end(self) -> bool:
        """Only then can the provider's window change a verdict."""
        ended = self.asked.ended_before(self.today)
        return bool(ended) and not (ended.first in self.used and ended.last in self.used)

    def is_later(self, month: Month) -> bool:
        return all(month > used for used in self.used)

    def is_earlier(self, month: Month) -> bool:
        return all(month < used for used in self.used)

    def named_by(self, code: int) -> set[Month]:
        said = " ".join(f"{each.message} {each.data}" for each in self.exceptions if each.code == code)
        named = {month for text in re.findall(r"\b\d{4}-\d\d", said) if (month := Month.read(text))}
        for ends in re.findall(r"\b(\d{4}-\d\d)(?:-\d\d)? ?(?:to|through|-) ?(\d{4}-\d\d)", said):
            first, last = map(Month.read, ends)
            named.update(month for month in self.asked if first and last and first <= month <= last)
        return named

    @cached_property
    def said_not_ready(self) -> set[Month]:
        """Data may name the missing months or the ones that exist, so it only says where the gap can begin."""
        if not any(each.code == 3031 for each in self.exceptions):
            return set()
        named = self.named_by(3031)
        moved = {self.header.last_month.plus(1)} if self.header.last_month else set()
        later = {month for month in self.asked.ended_before(self.today) if self.is_later(month)}
        starts = named | moved
        return {month for month in later if starts and month >= min(starts)} or later

    @cached_property
    def said_gone(self) -> set[Month]:
        if not any(each.code == 3032 for each in self.exceptions):
            return set()
        named = self.named_by(3032)
        moved = {self.header.first_month.plus(-1)} if self.header.first_month else set()
        earlier = {month for month in self.asked if self.is_earlier(month)}
        ends = named | moved
        return {month for month in earlier if ends and month <= max(ends)} or earlier

    @cached_property
    def said_missing(self) -> set[Month]:
        return self.named_by(3040) | self.named_by(3031)


class Rule(NamedTuple):
    fits: Callable[[Month, Evidence], object]
    state: State
    reason: str


RULES = (
    Rule(lambda m, e: m in e.used,
         State.KNOWN, "the reply holds other usage, but none that was asked for"),
    Rule(lambda m, e: m >= Month.of(e.today),
         State.NOT_READY, "not over on {today}"),
    Rule(lambda m, e: not e.is_earlier(m) and not e.is_later(m) and m not in e.said_missing,
         State.KNOWN, "between months with usage"),
    Rule(lambda m, e: e.window and m > e.window.last,
         State.NOT_READY, "the provider lists {window} as available"),
    Rule(lambda m, e: e.window and m < e.window.first,
         State.GONE, "the provider lists {window} as available"),
    Rule(lambda m, e: m in e.said_not_ready,
         State.NOT_READY, "the provider says so"),
    Rule(lambda m, e: m in e.said_gone,
         State.GONE, "the provider says so"),
    Rule(lambda m, e: e.header.last_month and m > e.header.last_month,
         State.NOT_READY, "after the End_Date of the provider's report"),
    Rule(lambda m, e: e.header.first_month and m < e.header.first_month,
         State.GONE, "before the Begin_Date of the provider's report"),
    Rule(lambda m, e: m in e.said_missing,
         State.INCOMPLETE, "the provider names it as missing"),
    Rule(lambda m, e: e.window,
         State.KNOWN, "the provider lists {window} as available"),
    Rule(lambda m, e: (e.today - m.last_day).days <= PROCESSING_DAYS,
         State.NOT_READY, f"empty on {{today}}, within the {PROCESSING_DAYS} days allowed for processing"),
    Rule(lambda m, e: not e.used and m.year < e.today.year - YEARS_KEPT,
         State.GONE, "empty, and older than providers must keep"),
    Rule(lambda m, e: True,
         State.KNOWN, "empty, and nothing suggests that it is unprocessed or deleted"),
)  # fmt: skip


class Verdict(NamedTuple):
    state: State
    reason: str


def judge_months(evidence: Evidence) -> dict[Month, Verdict]:
    verdicts = {}
    for month in evidence.asked:
        rule = next(rule for rule in RULES if rule.fits(month, evidence))
        verdicts[month] = Verdict(rule.state, rule.reason.format(today=evidence.today, window=evidence.window))
    return verdicts
