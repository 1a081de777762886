"""What the Code of Practice fixes for reports and for a COUNTER API."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sushi_bridge.standard import vocabulary
from sushi_bridge.standard.vocabulary import ATTRIBUTES, ID_COLUMNS, Release, attribute_values, words

# Only these releases have each feature.
WITH_SECTIONS = ("5",)  # A Title Report has Section_Type.
WITH_SEVERITY = ("5",)  # Each exception states one.
WITH_REPORT_SEARCH = ("5",)  # /reports takes the parameter `search`.
WITH_LISTED_MONTHS = ("5.1",)  # /reports states each report's first and last month.
WITH_PUBLIC_STATUS = ("5.1",)  # /status needs no credentials.
WITH_GLOBAL_REPORTS = ("5.1",)  # They are asked for with the customer ID THE_WORLD.
THE_WORLD = "0000000000000000"

PATHS = {"5": "", "5.1": "/r51"}  # The API's paths begin here, after the base URL.
MEMBER_NAME = {"5": "Name", "5.1": "Institution_Name"}  # in /members
PARENT_NAME = {"5": "Item_Name", "5.1": "Title"}
ALWAYS_SHOWN = {"5": [], "5.1": ["Data_Type"]}  # in a full report
ARTICLE_VERSIONS = {"5": ("AM", "VoR", "CVoR", "EVoR"), "5.1": ("AO", "SMUR", "AM", "P", "VoR", "CVoR", "EVoR")}
_LABELS = (
    *("Report_Name", "Report_ID", "Release", "Institution_Name", "Institution_ID", "Metric_Types", "Report_Filters"),
    *("Report_Attributes", "Exceptions", "Reporting_Period", "Created", "Created_By"),
)
HEADER_LABELS = {"5": _LABELS, "5.1": (*_LABELS, "Registry_Record")}  # in the order of a spreadsheet's rows
# The fields of either release's JSON header. Some providers repeat Requestor_ID there.
HEADER_FIELDS = words(
    "Report_Name Report_ID Release Institution_Name Institution_ID Customer_ID Requestor_ID Report_Filters "
    "Report_Attributes Exceptions Created Created_By Registry_Record"
)
# Each switch has one value beside its default, and only that value may be stated.
SWITCHES = {
    "Granularity": "Totals",
    "Exclude_Monthly_Details": "True",
    "Include_Parent_Details": "True",
    "Include_Component_Details": "True",
}

SUBJECTS = {"TR": "Title", "DR": "Database", "PR": "Platform", "IR": "Item"}
METRICS = vocabulary.SOURCE_METRICS | {"IR": vocabulary.SOURCE_METRICS["TR"] - vocabulary.TITLE_METRICS}
# Release 5.1's API allows the denials, though its tables do not.
COMPONENT_METRICS = {"5": vocabulary.ITEM_TOTALS, "5.1": vocabulary.ITEM_TOTALS | vocabulary.DENIALS}

# Table 3.q of Release 5.1 gives the parents that each Data_Type may have. Any other has none.
PARENT_TYPES = {
    "Article": ["Journal"],
    "Book_Segment": ["Book"],
    "Conference_Item": ["Conference"],
    "Database_Full_Item": ["Database_Full"],
    "News_Item": ["Newspaper_or_Newsletter"],
    "Reference_Item": ["Reference_Work"],
    **{name: ["Database_Aggregated", "Database_Full"] for name in vocabulary.MEDIA_TYPES},
    # The table lacks these, but the text above it and COUNTER's own sample put a database's items under the database.
    **{name: ["Database_Full"] for name in words("Other Patent Report Standard Thesis_or_Dissertation Unspecified")},
}
PARENT_DATA_TYPES = {
    "5": attribute_values("5", "IR")["Data_Type"] - {"Article", "Book_Segment"},
    "5.1": frozenset[str]().union(*PARENT_TYPES.values()),
}
# Table 3.p of Release 5.1 says which hosts, and so which kinds of database, do not have these Data_Types.
NOT_IN_DATABASE = {
    "Database_Aggregated": words("Database_Full_Item"),
    "Database_AI": words("Database_Full_Item"),
    "Database_Full": vocabulary.SERIAL_TYPES | vocabulary.BOOK_TYPES | words("Conference"),
}

ITEM_DETAILS = ("Authors", "Publication_Date", "Article_Version")
# Section 11.5 reserves these elements for providers who choose to offer them.
EXTENSIONS = words(
    "Institution_Name Customer_ID Country_Name Country_Code Subdivision_Name Subdivision_Code Attributed"
)
TITLE_EXTENSIONS = {"5": "Format", "5.1": "Book_Segment_Count"}
EXTENSION_FILTERS = ("Attributed", "Country_Code", "Subdivision_Code")
# The fields of either release's JSON that describe an item or one of its rows, and hold no counts.
ITEM_FIELDS = frozenset[str]().union(
    SUBJECTS.values(),
    words("Publisher Publisher_ID Item_ID Item_Contributors Item_Dates Item_Attributes Item_Parent"),
    ATTRIBUTES,
    ITEM_DETAILS,
    EXTENSIONS,
    TITLE_EXTENSIONS.values(),
)
_ITEM_FILTERS = {"5": ["Item_ID", "Item_Contributor"], "5.1": ["Item_ID", "Author"]}


def filter_values(release: Release, source: str) -> dict[str, frozenset[str]]:
    """The attributes and Metric_Type, each with the values that every provider can be asked for."""
    return attribute_values(release, source) | {"Metric_Type": METRICS[source]}


def allowed_values(release: Release, source: str) -> dict[str, frozenset[str]]:
    """As `filter_values`, and with whatever else a report may hold."""
    allowed = filter_values(release, source)
    if (release, source) == ("5", "TR"):
        allowed["Access_Type"] |= {"Other_Free_To_Read"}  # A repository's Title Report may have it.
    return allowed


def showable(release: Release, source: str) -> list[str]:
    """What every provider must accept in Attributes_To_Show."""
    names = [name for name in attribute_values(release, source) if name not in ALWAYS_SHOWN[release]]
    if source == "IR":
        names += ITEM_DETAILS
    return names


def extensions(release: Release, source: str) -> frozenset[str]:
    if source == "TR":
        return EXTENSIONS | {TITLE_EXTENSIONS[release]}
    return EXTENSIONS


def text_filters(release: Release, source: str) -> list[str]:
    """The optional filters that name one database, item or author."""
    return {"DR": ["Database"], "TR": ["Item_ID"], "IR": _ITEM_FILTERS[release]}.get(source, [])


def read_years(text: str) -> range:
    """The years of a filter such as 2005 or 1990-1999. There are none if it is written in any other way."""
    match = re.fullmatch(r"(?!0000)([0-9]{4})(?:-([0-9]{4}))?", text)
    if not match:
        return range(0)
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def is_filter_value(name: str, value: str, allowed: Collection[str]) -> bool:
    if name == "YOP":
        return bool(read_years(value))
    return value in allowed


def is_default_filter(name: str, values: Collection[str]) -> bool:
    """Whether a filter keeps everything. A header must not state such a filter."""
    return set(values) == {"YOP": {"0001-9999"}, "Access_Method": {"Regular", "TDM"}}.get(name)


class Kind(NamedTuple):
    """A COUNTER Report, or a Standard View with its fixed filters and the attributes that it shows."""

    name: str
    filters: Mapping[str, list[str]]
    shown: list[str]


def _view(name: str, metrics: str, data_types: str = "", access_type: str = "", shown: str = "") -> Kind:
    filters = {"Metric_Type": metrics, "Data_Type": data_types, "Access_Type": access_type, "Access_Method": "Regular"}
    return Kind(name, {key: values.split() for key, values in filters.items() if values}, shown.split())


def _kinds(release: Release) -> dict[str, Kind]:
    def either(old: str, new: str) -> str:
        return {"5": old, "5.1": new}[release]

    requests = "Total_Item_Requests Unique_Item_Requests"
    totals = "Total_Item_Investigations Total_Item_Requests"
    usage = f"{totals} Unique_Item_Investigations Unique_Item_Requests"
    titles = "Unique_Title_Investigations Unique_Title_Requests"
    denials = "Limit_Exceeded No_License"
    searches = "Searches_Automated Searches_Federated Searches_Regular"
    books = either("Book", " ".join(sorted(vocabulary.BOOK_TYPES)))
    media = either("Multimedia", " ".join(sorted(vocabulary.MEDIA_TYPES)))
    paid = either("(Excluding OA_Gold)", "(Controlled)")
    typed = either("", "Data_Type")
    # fmt: off
    return {
        **{source: Kind(f"{name} {either('Master Report', 'Report')}", {}, []) for source, name in SUBJECTS.items()},
        "TR_J1": _view(f"Journal Requests {paid}", requests, "Journal", "Controlled"),
        "TR_J2": _view("Journal Access Denied", denials, "Journal"),
        "TR_J3": _view("Journal Usage by Access Type", usage, "Journal", shown="Access_Type"),
        "TR_J4": _view(f"Journal Requests by YOP {paid}", requests, "Journal", "Controlled", shown="YOP"),
        "TR_B1": _view(f"Book Requests {paid}", "Total_Item_Requests Unique_Title_Requests", books, "Controlled",
                       shown=f"{typed} YOP"),
        "TR_B2": _view("Book Access Denied", denials, books, shown=f"{typed} YOP"),
        "TR_B3": _view("Book Usage by Access Type", f"{usage} {titles}", books, shown=f"{typed} YOP Access_Type"),
        "DR_D1": _view("Database Search and Item Usage", f"{searches} {either(totals, usage)}"),
        "DR_D2": _view("Database Access Denied", denials),
        "PR_P1": _view("Platform Usage", f"Searches_Platform {requests} Unique_Title_Requests", shown=typed),
        "IR_A1": _view("Journal Article Requests", requests, "Article",
                       shown="Access_Type Authors Publication_Date Article_Version"),
        "IR_M1": _view("Multimedia Item Requests", either("Total_Item_Requests", requests), media, shown=typed),
    }
    # fmt: on


KINDS = {"5": _kinds("5"), "5.1": _kinds("5.1")}
"""By release and Report_ID."""


def view_filters(release: Release, report_id: str) -> dict[str, list[str]]:
    """The filters that a Standard View's header states. Only one of them is about an item's parent."""
    filters = dict(KINDS[release][report_id].filters)
    if (release, report_id) == ("5", "IR_A1"):
        filters["Parent_Data_Type"] = ["Journal"]
    return filters


_PARENT_COLUMNS = [f"Parent_{name}" for name in ("Title", *ITEM_DETAILS, "Data_Type", *ID_COLUMNS)]
_COMPONENT_COLUMNS = [f"Component_{name}" for name in ("Title", *ITEM_DETAILS[:2], "Data_Type", *ID_COLUMNS)]
# The Standard Views whose IDs begin so lack these columns of their full report.
_LEFT_OUT = {
    "TR_J": words("ISBN"),
    "IR_A": words("ISBN Parent_Publication_Date Parent_Data_Type Parent_ISBN"),
    "IR_M": words("ISBN Print_ISSN Online_ISSN"),
}


def columns(
    release: Release, report_id: str, shown: Collection[str], *, parents: bool = False, components: bool = False
) -> list[str]:
    """The columns before Metric_Type, in the order of section 4. `shown` and the switches are for a full report."""
    source, kind = report_id[:2], KINDS[release][report_id]
    if kind.filters:
        shown, parents, components = kind.shown, report_id == "IR_A1", False
    else:
        shown = [*shown, *ALWAYS_SHOWN[release]]

    names = ["Platform"]
    if source != "PR":
        names = [SUBJECTS[source], "Publisher", "Publisher_ID", "Platform"]
    if source == "DR":
        names.append("Proprietary_ID")
    if source == "IR":
        names += [name for name in ITEM_DETAILS if name in shown]
    if source in ("TR", "IR"):
        names += ID_COLUMNS
    if source == "IR" and parents:
        names += _PARENT_COLUMNS
    if source == "IR" and components:
        names += _COMPONENT_COLUMNS
    known = attribute_values(release, source)
    names += [name for name in ATTRIBUTES if name in shown and name in known]
    return [name for name in names if name not in _LEFT_OUT.get(report_id[:4], ())]
