"""Which rows belong in a report. Every filter is applied here again, whatever the provider did with it."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter

from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import fold
from sushi_bridge.model.usage import DamagedRow, Header, Reply
from sushi_bridge.model.vocabulary import ATTRIBUTES, UNKNOWN_YEAR, attribute_values
from sushi_bridge.translation.recipes import Part, Recipe

_IGNORED_A_FILTER = (3050, 3060, 3061)
_REFUSED_AN_ATTRIBUTE = (3050, 3062)
_PARAMETERS = (*ATTRIBUTES, "Metric_Type", "Platform", "Attributes_To_Show", "Requestor_ID", "API_Key")

Verdicts = Mapping[str, bool | None]  # whether a row passes each filter; None where it does not tell
attributes_of = attrgetter(*ATTRIBUTES)


@lru_cache(maxsize=32)
def folded(values: frozenset[str]) -> frozenset[str]:
    return frozenset(map(fold, values))


class Selection:
    def __init__(self, recipe: Recipe, query: Query, reply: Reply, header: Header) -> None:
        self._recipe = recipe
        self._header = header
        self._vocabulary = attribute_values(reply.release, recipe.source)
        self._implied = {name: _implied_values(name, query, reply, header) for name in ATTRIBUTES}
        self.unknown_methods: set[str] = set()  # such rows may be regular usage, so their loss is reported
        self._shown: set[str] = set()
        self._wanted: set[str] = set()
        # Release 5 rows may lack Section_Type by right, but a Standard View or a refusal hides it from all.
        refused = any(each.code in _REFUSED_AN_ATTRIBUTE for each in reply.exceptions)
        self._may_hide_sections = reply.release == "5" and (refused or header.report_id.startswith("TR_"))

    def targets(self, attributes: Iterable[str], source: str, *, if_unclear: bool = False) -> list[tuple[str, str]]:
        """The legacy data types and metrics that take this Release 5 metric from a row with these attributes.

        Where the row does not tell, the report is refused, unless if_unclear says to take the row.
        """
        row = _folded_row(attributes)
        self._shown.update(name for name, value in row.items() if value)
        taken = []
        for part, metrics, verdicts in self._trials(row, source):
            failed = _failed(verdicts)
            if failed == ["Access_Method"] and row["Access_Method"] not in ("", "regular", "tdm"):
                self.unknown_methods.add(row["Access_Method"])
            if failed:
                continue
            if None in verdicts.values() and not if_unclear:
                raise self._cannot_tell(next(name for name, passes in verdicts.items() if passes is None))
            if "Section_Type" in verdicts and self._may_hide_sections and not self._implied["Section_Type"]:
                self._wanted.add("Section_Type")
            taken += [(part.data_type, metric) for metric in metrics]
        return taken

    def obstacle(self, attributes: Iterable[str], source: str) -> str:
        """Why such a row has no targets: Metric_Type, or the attribute that fails the part nearest to it."""
        failures = [_failed(verdicts) for _, _, verdicts in self._trials(_folded_row(attributes), source)]
        nearest = min(failures, key=lambda failed: ("Data_Type" in failed, len(failed)), default=["Metric_Type"])
        return nearest[0]

    def holes(self, row: DamagedRow, months: Container[str]) -> Iterator[set[tuple[str, str]]]:
        """For each count that the row lost, the months and legacy metrics that it leaves unknown. "" is all months."""
        for lost_metric, month in row.lost:
            if not month or month in months:
                yield {
                    (month, metric)
                    for source in ([lost_metric] if lost_metric else self._recipe.needs["Metric_Type"])
                    for _, metric in self.targets(attributes_of(row), source, if_unclear=True)
                }

    def _trials(self, row: Mapping[str, str], source: str) -> Iterator[tuple[Part, list[str], Verdicts]]:
        for part in self._recipe.parts:
            if metrics := [metric for metric, sources in part.measures.items() if fold(source) in folded(sources)]:
                yield part, metrics, {name: self._passes(name, row[name], each) for name, each in part.filters.items()}

    def _passes(self, name: str, value: str, allowed: frozenset[str]) -> bool | None:
        if value:
            return value in folded(allowed)
        possible = self._implied[name]
        if not possible:
            return True if "" in allowed else None
        if possible <= folded(allowed):
            return True
        return False if possible.isdisjoint(folded(allowed)) else None

    def year(self, stated: str) -> str:
        if stated.strip():
            return _year(stated.strip())
        if len(self._implied["YOP"]) == 1:
            return _year(min(self._implied["YOP"]))
        self._wanted.add("YOP")
        return UNKNOWN_YEAR

    def finish(self) -> None:
        """Some rows may lack these attributes, but where all do, the provider did not show them."""
        if missing := self._wanted - self._shown:
            raise self._cannot_tell(min(missing))

    def _cannot_tell(self, name: str) -> Refusal:
        return Refusal(
            3000,
            f"{self._recipe.name} depends on {name}. The rows of this {self._header.report_id or 'report'} "
            f"do not show it, and no filter that the provider applied settles it.",
        )

    def narrower_filters(self) -> Iterator[str]:
        """Each filter in the header that keeps out usage which the report needs."""
        needs = self._recipe.needs
        for name, applied in self._header.filters.items():
            if name == "Platform" or (name in ATTRIBUTES and name not in self._vocabulary):
                continue
            needed = self._vocabulary.get(name)
            if name in needs:
                needed = needs[name] & (needed or needs[name])
            if needed is None or not folded(needed) <= folded(applied):
                values = sorted(applied)
                shown = "|".join(values) if len(values) < 10 else f"{values[0]}|...|{values[-1]}"
                yield f"{name}={shown}"

    def can_hold(self, metric: str) -> bool:
        """False where the provider filtered the metric out, or its release has no word for the rows it counts."""
        return any(
            all(self._can_have(name, values) for name, values in {**part.filters, "Metric_Type": sources}.items())
            for part in self._recipe.parts
            if (sources := part.measures.get(metric))
        )

    def _can_have(self, name: str, values: frozenset[str]) -> bool:
        bounds = (self._header.filters.get(name), self._vocabulary.get(name))
        return all(bound is None or not folded(bound).isdisjoint(folded(values)) for bound in bounds)


def _folded_row(attributes: Iterable[str]) -> dict[str, str]:
    row = {name: fold(value.strip()) for name, value in zip(ATTRIBUTES, attributes, strict=True)}
    return row | {"YOP": row["YOP"] and _year(row["YOP"])}


def _failed(verdicts: Verdicts) -> list[str]:
    return [name for name in ATTRIBUTES if verdicts.get(name) is False]


def _year(text: str) -> str:
    return text if re.fullmatch(r"(?!0000)[0-9]{4}", text) else UNKNOWN_YEAR


def _implied_values(name: str, query: Query, reply: Reply, header: Header) -> frozenset[str]:
    """The values that a row without this attribute can have. Empty where nothing says."""
    matters = name in query.filters or reply.exceptions  # folding YOP's 9,999 values takes milliseconds
    known = folded(attribute_values(reply.release, query.source).get(name, frozenset())) if matters else frozenset()
    asked = folded(query.filters.get(name, frozenset())) & known  # no other word was sent
    stated = folded(header.filters.get(name, frozenset()))
    for exception in reply.exceptions:
        if exception.code not in _IGNORED_A_FILTER:
            continue
        said = fold(re.sub(r"(?i)(attributes_to_show)=\S*", r"\1", f"{exception.message} {exception.data}"))
        if any(word in said for word in (fold(name), *asked)):
            # A header that only repeats the request proves nothing about a filter that was ignored.
            return frozenset() if stated & known == asked else stated
        if not stated and not any(fold(parameter) in said for parameter in _PARAMETERS):
            return frozenset()
    return stated or asked
