"""Reading a report's header, and the exceptions that may stand in it or beside it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from sushi_bridge.formats.counter import loose
from sushi_bridge.model.months import Month, read_day
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.model.request import Filters
from sushi_bridge.model.text import fold
from sushi_bridge.model.usage import Header
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard.vocabulary import ATTRIBUTES, Release, expand_years, words

_FILTER_NAMES = {
    fold(name): name
    for name in (
        *ATTRIBUTES,
        *words("Begin_Date End_Date Metric_Type Platform Database Item_ID"),
        *words("Title Item Author Item_Contributor Publisher Format"),
        *standard.EXTENSION_FILTERS,
    )
}
_PUBLIC_NAMESPACES = words("isni isil oclc ror ringgold")


def read_header(found: Mapping[str, object], release: Release) -> Header:
    report_id = loose.text(found.get("reportid")).upper()
    filters = {**_view_filters(report_id, release), **_stated_filters(found.get("reportfilters"))}
    attributes = dict(loose.pairs(found.get("reportattributes"), "name"))
    begin, end = (min(filters.pop(name, [""])) for name in ("Begin_Date", "End_Date"))
    return Header(
        report_id=report_id,
        first_month=Month.read(begin),
        last_month=Month.read(end),
        last_day=read_day(end, month_end=True),
        filters=filters,
        totals_only=fold(attributes.get("granularity", "")).startswith("total"),
        created=read_day(loose.text(found.get("created"))),
        created_by=loose.text(found.get("createdby")),
        customer_id=loose.text(found.get("customerid")),
        institution=loose.text(found.get("institutionname")),
        customer_ids=_customer_ids(found),
    )


def _customer_ids(found: Mapping[str, object]) -> frozenset[str]:
    """A proprietary Institution_ID is the platform's namespace, a colon, and its ID for the customer."""
    ids = {loose.text(found.get("customerid"))}
    for namespace, value in loose.pairs(found.get("institutionid"), "type"):
        if namespace not in _PUBLIC_NAMESPACES:
            ids |= {value, value.partition(":")[2]}
    return frozenset(filter(None, ids))


def _view_filters(report_id: str, release: Release) -> Filters:
    """What a Standard View holds by definition, whether or not its header says so."""
    kind = standard.KINDS[release].get(report_id)
    return {name: frozenset(values) for name, values in kind.filters.items()} if kind else {}


def _stated_filters(stated: object) -> Filters:
    filters = defaultdict[str, set[str]](set)
    for key, value in loose.pairs(stated, "name"):
        if key in _FILTER_NAMES and fold(value) != "all":
            separators = r"[|,;]" if _FILTER_NAMES[key] in (*ATTRIBUTES, "Metric_Type") else r"\|"
            filters[_FILTER_NAMES[key]].update(filter(None, map(str.strip, re.split(separators, value))))
    if "YOP" in filters:
        filters["YOP"] = set(expand_years(filters["YOP"]))
    return {name: frozenset(values) for name, values in filters.items() if values}


def find_exceptions(found: Mapping[str, object]) -> Iterator[ProviderException]:
    """The exceptions under Exception or Exceptions, and the object itself if it is one."""
    if _code(found) is not None and not found.keys() & {"reportheader", "reportitems", "body"}:
        yield _exception(found)
    for value in (*loose.listed(found.get("exception")), *loose.listed(found.get("exceptions"))):
        inner = loose.fields(value)
        if nested := list(find_exceptions(inner)):
            yield from nested
        elif any(inner.values()):
            yield _exception(inner)
        elif not inner and value:  # A tabular report has them as text: "3031: Usage Not Ready ...; 3040: ...".
            for part in re.split(r"; (?=[0-9]{1,4}:)", loose.text(value)):
                code = re.match(r"([0-9]{1,9})(:|$)", part)
                yield ProviderException(int(code[1]) if code else None, part)


def _code(found: Mapping[str, object]) -> int | None:
    code = loose.text(found.get("code", found.get("number")))
    return int(code) if re.fullmatch(r"-?[0-9]{1,9}", code) else None


def _exception(found: Mapping[str, object]) -> ProviderException:
    message, data, help_url = (loose.text(found.get(key)) for key in ("message", "data", "helpurl"))
    return ProviderException(_code(found), message, data, help_url)
