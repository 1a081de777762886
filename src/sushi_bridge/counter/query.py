"""The URL and parameters of a call to a COUNTER API."""

import re
from collections.abc import Iterable
from itertools import groupby

from sushi_bridge.model.request import Query
from sushi_bridge.model.vocabulary import Release, attribute_values

# What people paste after the base. /r5 and /v5 are not here: they are real Release 5 bases.
_PASTED_TAIL = re.compile(r"(/r51)?(/status|/members|/reports(/[tdpi]r(_\w\d)?)?)?$", re.IGNORECASE)


def endpoint(configured_url: str, release: Release, path: str) -> str:
    base = _PASTED_TAIL.sub("", configured_url.rstrip("/"), count=1)
    return f"{base}/r51/{path}" if release == "5.1" else f"{base}/{path}"


def report_parameters(query: Query, release: Release, *, full_dates: bool) -> dict[str, str]:
    """Only words that this release knows are sent: anything else earns a 3060 or 3062."""
    first, last = query.months.first, query.months.last
    parameters = {
        "begin_date": str(first.first_day if full_dates else first),
        "end_date": str(last.last_day if full_dates else last),
    }
    known = attribute_values(release, query.source)
    for name, values in query.filters.items():
        sent = sorted(values if name == "Metric_Type" else values & known.get(name, frozenset()))
        parameters[name.lower()] = "|".join(_year_ranges(sent) if name == "YOP" else sent)
    always_shown = "Data_Type" if release == "5.1" else ""
    shown = [name for name in query.attributes if name in known and name != always_shown]
    parameters["attributes_to_show"] = "|".join(shown)
    return {name: value for name, value in parameters.items() if value}


def _year_ranges(years: list[str]) -> Iterable[str]:
    for _, run in groupby(enumerate(years), lambda pair: int(pair[1]) - pair[0]):
        first, *rest = (year for _, year in run)
        yield f"{first}-{rest[-1]}" if rest else first
