"""The sentences that answer a reader's question: why are these two totals not the same?"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sushi_bridge.standard.vocabulary import KNOWN_WORDS
from sushi_bridge.tools.compare.counts import ComparedCount, SideName, listed
from sushi_bridge.tools.compare.ledger import CARRIED, OTHER_METRIC, OTHER_TYPE, TEXT_MINING, Accounting
from sushi_bridge.tools.compare.matching import plain

_METRICS_TOLD = 3  # The tables have the others.
_REASONS_TOLD = 3
_PLAIN_REASONS = {TEXT_MINING: "text mining"}
_LEADING_METRIC = "Total_Item_Requests"


class Institution(NamedTuple):
    name: str
    ids: Collection[str]

    def __str__(self) -> str:
        return self.name or min(self.ids, key=lambda each: (len(each), each), default="")

    def differs_from(self, other: "Institution") -> bool:
        """An ERM and a provider may know one institution by two IDs, so a name in common is enough."""
        if {each.casefold() for each in self.ids} & {each.casefold() for each in other.ids}:
            return False
        if self.name and other.name:
            return plain(self.name) != plain(other.name)
        return bool(self.ids and other.ids)


def explain_totals(accounting: Accounting, whose: str, report: str) -> Iterator[str]:
    """For each metric, what the report's own total consists of. `report` is the legacy report that is made from it."""
    by_metric = defaultdict[str, Counter[str]](Counter)
    for share in accounting.parts:
        if share.fate.metrics or share.fate.is_about_the_row:
            by_metric[share.metric][share.fate.reason] += share.total
    told = [metric for metric, sums in by_metric.items() if report or sums.total() > sums[CARRIED]]
    for metric in sorted(told, key=lambda metric: (metric != _LEADING_METRIC, metric))[:_METRICS_TOLD]:
        yield explain_total(whose, metric, by_metric[metric], report)


def explain_total(whose: str, metric: str, by_reason: Counter[str], report: str) -> str:
    """Such as "The publisher's 240 Total_Item_Requests are the 212 that JR1 counts and 28 of text mining."

    Other Data_Types get a sentence of their own, since nobody expects books in a total for journals.
    """
    carried = by_reason[CARRIED]
    others = Counter({reason: total for reason, total in by_reason.items() if reason != CARRIED and total})
    of_other_types = 0
    for reason in list(others):
        if carried and reason.startswith(OTHER_TYPE):
            of_other_types += others.pop(reason)
    taken = f"that {report} counts" if report else "that are compared"
    parts = [f"the {carried:,} {taken}"]
    told = others.most_common(_REASONS_TOLD)
    for reason, total in told:
        parts.append(f"{total:,} of {_PLAIN_REASONS.get(reason, reason)}")
    if rest := others.total() - sum(total for _, total in told):
        parts.append(f"{rest:,} of other kinds")
    sentence = f"{whose} {carried + others.total():,} {metric} are {listed(parts)}."
    if not others:
        sentence = f"{whose} {carried:,} {metric} are those {taken}."
    if of_other_types:
        sentence += f" It has another {of_other_types:,} for other Data_Types."
    return sentence


def compare_totals(totals: Mapping[str, Sequence[ComparedCount]], names: Sequence[SideName]) -> list[str]:
    """For each metric whose totals differ, over the months that both sides know."""
    found = []
    for metric, counts in totals.items():
        known = [(count.first, count.second) for count in counts if count.difference is not None]
        first, second = (sum(int(pair[number]) for pair in known) for number in (0, 1))
        if first == second:
            continue
        start = names[0].sentence_start
        if len(known) < len(counts):
            start = f"In the months that both know, {names[0].noun}"
        gap = f"{first - second:,} more"
        if first < second:
            gap = f"{second - first:,} fewer"
        found.append(f"{start} has {first:,} {metric}, which is {gap} than the {second:,} from {names[1].noun}.")
    return found[:_METRICS_TOLD]


def on_foreign_metrics(accountings: Sequence[Accounting]) -> Iterator[str]:
    """The Code's metrics that only one header allows have a note of their own."""
    first, second = ({part.metric for part in each.parts if part.fate.reason == OTHER_METRIC} for each in accountings)
    custom = (first | second) - KNOWN_WORDS["Metric_Type"]
    if metrics := sorted(custom | (first & second)):
        yield f"Left out, since the Code or the header gives this report no such metric: {', '.join(metrics)}."


def on_attributes(attributes: Sequence[str], releases: Sequence[str]) -> str:
    """How finely two Release 5 reports are compared."""
    sentence = f"The counts are compared by {listed(['item', 'month', 'metric', *attributes])}."
    if len(set(releases)) > 1:
        sentence += (
            " Release 5.1 defines Data_Type and Access_Type anew, has no Section_Type, and counts a whole-book download"
            " once for each chapter, so the two releases can differ by right."
        )
    return sentence


def leading_to_example(number: int) -> str:
    """The words between a number of things and one of them."""
    return "which is" if number == 1 else "such as"
