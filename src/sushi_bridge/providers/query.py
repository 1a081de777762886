"""The URL and parameters of a call to a COUNTER API."""

from collections.abc import Mapping
from urllib.parse import urlencode

from sushi_bridge.model.request import Query
from sushi_bridge.model.urls import base_url
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard.vocabulary import Release

_BESIDE_R51 = ("/r5", "/R5", "/v5")

SEPARATORS = ("%7C", ",", "|")  # between a parameter's values, as written in the URL; the Code has the first


def roots(configured_url: str, release: Release) -> list[str]:
    """Where a release's paths may begin, the likeliest first. All are on the configured host."""
    base, typed = base_url(configured_url), configured_url.rstrip("/")
    parent = next((base.removesuffix(tail) for tail in _BESIDE_R51 if base.endswith(tail)), base)
    bases = [base, typed] if typed.lower().endswith("/reports") else [base]
    if release == "5.1":
        found = [root + standard.PATHS[release] for root in (*bases, parent)]
    else:
        found = [*bases, *(parent + tail for tail in _BESIDE_R51 if parent == base)]
    return [each for each in dict.fromkeys(found) if "/r51/reports" not in each.lower()]


def with_query(url: str, parameters: Mapping[str, str | list[str]], separator: str = SEPARATORS[0]) -> str:
    parts = []
    for name, value in parameters.items():
        if isinstance(value, str):
            parts.append(urlencode({name: value}, safe="*"))
        else:  # A list holds only the Code's own words, which need no escaping.
            parts.append(f"{name}={separator.join(value)}")
    return f"{url}?{'&'.join(parts)}".rstrip("?")


def report_parameters(query: Query, release: Release, *, full_dates: bool) -> dict[str, str | list[str]]:
    """Only words that this release knows are sent: anything else earns a 3060 or 3062."""
    first, last = query.months.first, query.months.last
    parameters: dict[str, str | list[str]] = {
        "begin_date": str(first.first_day if full_dates else first),
        "end_date": str(last.last_day if full_dates else last),
    }
    known = standard.filter_values(release, query.source[:2])
    for name, values in query.filters.items():
        parameters[name.lower()] = sorted(values & known.get(name, frozenset()))
    showable = standard.showable(release, query.source[:2])
    parameters["attributes_to_show"] = [name for name in query.attributes if name in showable]
    return {name: value for name, value in parameters.items() if value}
