"""What the Code of Practice fixes for a COUNTER API. The mock follows it, and `check` demands it."""

from collections.abc import Mapping
from typing import NamedTuple

from sushi_bridge.model import notices
from sushi_bridge.model.vocabulary import SOURCE_METRICS, Release, attribute_values, words

MESSAGES = notices.MESSAGES | {3070: "Required ReportFilter Missing"}
# The exceptions that come alone, and their HTTP statuses. The others go in a report's header, under 200.
STATUSES = {
    **{1000: 503, 1010: 503, 1011: 202, 1020: 429, 1030: 400, 2000: 401, 2010: 403},
    **{2011: 403, 2020: 401, 2030: 401, 3000: 404, 3010: 404, 3020: 400},
}
NO_USAGE = (3030, 3031, 3032)

SUBJECTS = {"TR": "Title", "DR": "Database", "PR": "Platform", "IR": "Item"}
METRICS = SOURCE_METRICS | {"IR": SOURCE_METRICS["TR"] - words("Unique_Title_Investigations Unique_Title_Requests")}

_ITEM_TYPES = "Article Book_Segment Dataset Multimedia Other Report Thesis_or_Dissertation Unspecified"
_ITEM_ATTRIBUTES = {
    "5": {
        "Data_Type": words(f"{_ITEM_TYPES} Book Journal Newspaper_or_Newsletter Repository_Item"),
        "Access_Type": words("Controlled OA_Gold Other_Free_To_Read"),
    },
    "5.1": {
        "Data_Type": words(
            f"{_ITEM_TYPES} Audiovisual Conference_Item Database_Full_Item Image Interactive_Resource News_Item"
            " Patent Reference_Item Software Sound Standard"
        )
    },
}


def attributes(release: Release, source: str) -> dict[str, frozenset[str]]:
    """As `attribute_values`, and for the Item Report too."""
    if source != "IR":
        return attribute_values(release, source)
    titles = attribute_values(release, "TR")
    return {name: values for name, values in titles.items() if name != "Section_Type"} | _ITEM_ATTRIBUTES[release]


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
        return old if release == "5" else new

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
