"""The shapes of COUNTER JSON, from the Code's tables. Elements that are not named here are not looked at."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct

from sushi_bridge.counter import standard
from sushi_bridge.model.months import read_day
from sushi_bridge.model.vocabulary import Release

Type = Any  # made at run time


def _object(required: dict[str, Type], optional: dict[str, Type] | None = None) -> Type:
    return defstruct("Object", [*required.items(), *((name, kind, None) for name, kind in (optional or {}).items())])


def _one_of(values: Iterable[str]) -> Type:
    return Literal[tuple(sorted(values))]


def _like(pattern: str) -> Type:
    return Annotated[str, Meta(pattern=f"^{pattern}$")]


def _list(kind: Type, at_least: int = 0) -> Type:
    return Annotated[list[kind], Meta(min_length=at_least)]


def _filled(keys: Type, values: Type) -> Type:
    return Annotated[dict[keys, values], Meta(min_length=1)]


def _texts(names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), str)


_COUNT = Annotated[int, Meta(ge=0)]
_MONTH = _like("[0-9]{4}-(0[1-9]|1[0-2])")
_PERIOD = {"Begin_Date": date, "End_Date": date}
_ISSN = _like("[0-9]{4}-[0-9]{3}[0-9X]")
_IDS = {
    "Online_ISSN": _ISSN,
    "Print_ISSN": _ISSN,
    "ISBN": _like("97[89]-[0-9]+-[0-9]+-[0-9]+-[0-9]"),
    "DOI": _like(r"10\.[0-9.]+/.+"),
    **_texts("Proprietary URI"),
}
_TYPED_IDS = [
    defstruct("Object", [("Value", kind)], tag_field="Type", tag=name)
    for name, kind in (_IDS | {"Linking_ISSN": _ISSN}).items()
]
_ITEM_ID = {"5": _list(reduce(or_, _TYPED_IDS)), "5.1": _object({}, _IDS)}
_PAIRS = _list(_object(_texts("Name Value")))


@cache
def exception(release: Release) -> Type:
    severity = {"Severity": _one_of(["Warning", "Error", "Fatal", "Debug", "Info"])} if release == "5" else {}
    return _object({"Code": int, "Message": str, **severity}, _texts("Data Help_URL"))


@cache
def header(release: Release) -> Type:
    required = {
        "Report_ID": _one_of(standard.KINDS[release]),
        "Release": _one_of([release]),
        "Created": datetime,
        **_texts("Report_Name Institution_Name Created_By"),
    }
    optional = {"Exceptions": _list(exception(release), int(release == "5.1"))}
    if release == "5":
        return _object(
            required | {"Report_Filters": _PAIRS}, optional | {"Report_Attributes": _PAIRS, "Customer_ID": str}
        )
    required |= {"Report_Filters": _object(_PERIOD), "Institution_ID": _filled(str, _list(str)), "Registry_Record": str}
    return _object(required, optional | {"Report_Attributes": dict})


def check_dates(filters: Iterable[Any]) -> Iterator[str]:
    """What is wrong with the dates among Release 5's filters, which no type can demand of a list."""
    values = {each.Name: each.Value for each in filters}
    for name in _PERIOD:
        if name not in values:
            yield f"{name} is missing"
        elif not (re.fullmatch("[0-9]{4}(-[0-9]{2}){1,2}", values[name]) and read_day(values[name])):
            yield f"{name} is no date; expected yyyy-mm-dd or yyyy-mm"


@cache
def item(release: Release, report_id: str) -> Type:
    """For Release 5.1's Item Report, one of the Items under a parent."""
    source = report_id[:2]
    names = _texts("Platform" if source == "PR" else f"{standard.SUBJECTS[source]} Publisher Platform")
    ids = {"Item_ID": _ITEM_ID[release]}
    attributes = {
        name: _like("[0-9]{4}") if name == "YOP" else _one_of(values)
        for name, values in standard.attributes(release, source).items()
    }
    kind = standard.KINDS[release][report_id]
    metric = _one_of(kind.filters.get("Metric_Type") or standard.METRICS[source])
    if release == "5":
        instance = _object({"Metric_Type": metric, "Count": _COUNT})
        performance = _list(_object({"Period": _object(_PERIOD), "Instance": _list(instance)}))
        return _object(names | {"Performance": performance}, ids | attributes)
    shown = {
        name: attributes.pop(name) for name in (kind.shown if kind.filters else ["Data_Type"]) if name in attributes
    }
    row = _object(shown | {"Performance": _filled(metric, _filled(_MONTH, _COUNT))}, attributes)
    return _object(names | {"Attribute_Performance": _list(row, 1)}, ids)


PARENT = _object({"Items": int}, {"Title": str, "Item_ID": _ITEM_ID["5.1"]})
"""With the number of its Items in their place."""


@cache
def lists(release: Release) -> dict[str, Type]:
    """An entry of /status, /reports and /members, each by the element that only it has."""
    months = dict.fromkeys(("First_Month_Available", "Last_Month_Available") if release == "5.1" else (), _MONTH)
    return {
        "Service_Active": _object({"Service_Active": bool}),
        "Report_ID": _object(_texts("Report_ID Report_Name Release Report_Description") | months),
        "Customer_ID": _object(_texts(f"Customer_ID {'Name' if release == '5' else 'Institution_Name'}")),
    }
