"""What the Code of Practice fixes for reports and for a COUNTER API. The mock follows it, and `check` demands it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sushi_bridge.model import notices
from sushi_bridge.standard.vocabulary import ATTRIBUTES, SOURCE_METRICS, Release, attribute_values, words

# Exceptions are in appendix F of Release 5, and in appendix D of Release 5.1.
MESSAGES = notices.MESSAGES | {3070: "Required ReportFilter Missing"}
CODES = {"5": MESSAGES.keys() - {2011, 3063}, "5.1": MESSAGES.keys() - {2030, 3000, 3010}}
# These exceptions come alone, under these HTTP statuses. The others go in a report's header, under 200.
STATUSES = {
    **{1000: 503, 1010: 503, 1011: 202, 1020: 429, 1030: 400, 2000: 401, 2010: 403},
    **{2011: 403, 2020: 401, 2030: 401, 3000: 404, 3010: 404, 3020: 400},
}
NO_USAGE = (3030, 3031, 3032)
IGNORED_PARAMETER = (3050, 3060, 3061, 3062, 3063)
EXPLAINED_IN_DATA = (1020, 2030, 3031, 3032, 3040, 3050, 3060, 3062, 3070)

THE_WORLD = "0000000000000000"
"""The customer ID of a global report in Release 5.1."""

SUBJECTS = {"TR": "Title", "DR": "Database", "PR": "Platform", "IR": "Item"}
TITLE_METRICS = words("Unique_Title_Investigations Unique_Title_Requests")
METRICS = SOURCE_METRICS | {"IR": SOURCE_METRICS["TR"] - TITLE_METRICS}

BOOKS = words("Book Reference_Work")
MEDIA = words("Audiovisual Image Interactive_Resource Multimedia Sound")
DATABASES = {"5": words("Database"), "5.1": words("Database_Aggregated Database_AI Database_Full")}
# Table 3.q of Release 5.1 gives the parents that each Data_Type may have. Any other has none.
PARENT_TYPES = {
    "Article": ["Journal"],
    "Book_Segment": ["Book"],
    "Conference_Item": ["Conference"],
    "Database_Full_Item": ["Database_Full"],
    "News_Item": ["Newspaper_or_Newsletter"],
    "Reference_Item": ["Reference_Work"],
    **{name: ["Database_Aggregated", "Database_Full"] for name in MEDIA},
    # The table lacks these, but the text above it and COUNTER's own sample put a database's items under the database.
    **{name: ["Database_Full"] for name in words("Other Patent Report Standard Thesis_or_Dissertation Unspecified")},
}

ITEM_DETAILS = ("Authors", "Publication_Date", "Article_Version")
IDENTIFIERS = ("DOI", "Proprietary_ID", "ISBN", "Print_ISSN", "Online_ISSN", "URI")
# Section 11.5 reserves these elements for providers who choose to offer them.
EXTENSIONS = words(
    "Institution_Name Customer_ID Country_Name Country_Code Subdivision_Name Subdivision_Code Attributed"
)
TITLE_EXTENSIONS = {"5": "Format", "5.1": "Book_Segment_Count"}
EXTENSION_FILTERS = ("Attributed", "Country_Code", "Subdivision_Code")

_ITEM_TYPES = "Article Book_Segment Dataset Multimedia Other Report Thesis_or_Dissertation Unspecified"
_ACCESS_TYPES_5 = words("Controlled OA_Gold Other_Free_To_Read")
_ITEM_ATTRIBUTES = {
    "5": {
        "Data_Type": words(f"{_ITEM_TYPES} Book Journal Newspaper_or_Newsletter Repository_Item"),
        "Access_Type": _ACCESS_TYPES_5,
    },
    "5.1": {
        "Data_Type": words(
            f"{_ITEM_TYPES} Audiovisual Conference_Item Database_Full_Item Image Interactive_Resource News_Item"
            " Patent Reference_Item Software Sound Standard"
        )
    },
}


def severities(code: int) -> tuple[str, ...]:
    """What Release 5 allows as the Severity of this exception, the usual one first."""
    if code == 0:
        return ("Info", "Debug")
    if code in (1000, 1010, 1020, 1030):
        return ("Fatal",)
    if 2000 <= code <= 3030:
        return ("Error",)
    if code in (3031, 3060, 3061, 3062, 3070):
        return ("Warning", "Error")
    return ("Warning",)


def attributes(release: Release, source: str) -> dict[str, frozenset[str]]:
    """As `attribute_values`, and for the Item Report too."""
    if source != "IR":
        return attribute_values(release, source)
    titles = attribute_values(release, "TR")
    return {name: values for name, values in titles.items() if name != "Section_Type"} | _ITEM_ATTRIBUTES[release]


def allowed_values(release: Release, source: str) -> dict[str, frozenset[str]]:
    """Every attribute and Metric_Type that a report may hold, which is more than every provider can be asked for."""
    allowed = attributes(release, source) | {"Metric_Type": METRICS[source]}
    if (release, source) == ("5", "TR"):
        allowed["Access_Type"] = _ACCESS_TYPES_5  # A repository's Title Report may have Other_Free_To_Read.
    return allowed


def showable(release: Release, source: str) -> list[str]:
    """What every provider must accept in Attributes_To_Show."""
    names = list(attributes(release, source))
    if release == "5.1":
        names.remove("Data_Type")  # It is always shown.
    if source == "IR":
        names += ITEM_DETAILS
    return names


def extensions(release: Release, source: str) -> frozenset[str]:
    if source == "TR":
        return EXTENSIONS | {TITLE_EXTENSIONS[release]}
    return EXTENSIONS


def text_filters(release: Release, source: str) -> list[str]:
    """The optional filters that name one database, item or author."""
    if source == "IR" and release == "5.1":
        return ["Item_ID", "Author"]
    return {"DR": ["Database"], "TR": ["Item_ID"], "IR": ["Item_ID", "Item_Contributor"]}.get(source, [])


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
    books = either("Book", "Book Reference_Work")
    media = either("Multimedia", "Audiovisual Image Interactive_Resource Multimedia Sound")
    paid = either("(Excluding OA_Gold)", "(Controlled)")
    typed = either("", "Data_Type")
    # fmt: off
    return {
        **{source: Kind(f"{each} {either('Master Report', 'Report')}", {}, []) for source, each in SUBJECTS.items()},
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


_PARENT_COLUMNS = [f"Parent_{name}" for name in ("Title", *ITEM_DETAILS, "Data_Type", *IDENTIFIERS)]
_COMPONENT_COLUMNS = [f"Component_{name}" for name in ("Title", *ITEM_DETAILS[:2], "Data_Type", *IDENTIFIERS)]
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
    elif release == "5.1":
        shown = [*shown, "Data_Type"]

    names = ["Platform"]
    if source != "PR":
        names = [SUBJECTS[source], "Publisher", "Publisher_ID", "Platform"]
    if source == "DR":
        names.append("Proprietary_ID")
    if source == "IR":
        names += [name for name in ITEM_DETAILS if name in shown]
    if source in ("TR", "IR"):
        names += IDENTIFIERS
    if source == "IR" and parents:
        names += _PARENT_COLUMNS
    if source == "IR" and components:
        names += _COMPONENT_COLUMNS
    known = attributes(release, source)
    names += [name for name in ATTRIBUTES if name in shown and name in known]
    return [name for name in names if name not in _LEFT_OUT.get(report_id[:4], ())]
