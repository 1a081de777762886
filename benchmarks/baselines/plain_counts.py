"""What both plain services share: asking the provider, and summing its JSON the obvious way."""

import calendar
import json
import sys
from collections import Counter, defaultdict

import httpx

# Data_Types, the item's type, and for each metric its category and sources.
REPORTS = {
    "JR1": ({"Journal"}, "Journal", {"ft_total": ("Requests", ["Total_Item_Requests"])}),
    "JR5": ({"Journal"}, "Journal", {"ft_total": ("Requests", ["Total_Item_Requests"])}),
    "BR2": ({"Book", "Reference_Work"}, "Book", {"ft_total": ("Requests", ["Total_Item_Requests"])}),
    "DB1": (
        None,
        "Database",
        {
            "search_reg": ("Searches", ["Searches_Regular"]),
            "search_fed": ("Searches", ["Searches_Automated", "Searches_Federated"]),
            "result_click": ("Requests", ["Total_Item_Investigations"]),
            "record_view": ("Requests", ["Total_Item_Investigations"]),
        },
    ),
}
ID_TYPES = {"Print_ISSN": "Print_ISSN", "Online_ISSN": "Online_ISSN", "ISBN": "Online_ISBN", "DOI": "DOI"}
ID_TYPES["Proprietary"] = "Proprietary"

client = httpx.Client(timeout=600)


def periods(begin: str, end: str) -> dict[str, tuple[str, str]]:
    months = ((year, month) for year in range(int(begin[:4]), int(end[:4]) + 1) for month in range(1, 13))
    days = {f"{year}-{month:02}": calendar.monthrange(year, month)[1] for year, month in months}
    return {key: (f"{key}-01", f"{key}-{last}") for key, last in days.items() if begin[:7] <= key <= end[:7]}


def narrow_query(report: str) -> dict[str, str]:
    """Only the rows and metrics that this one report needs."""
    data_types, _, metrics = REPORTS[report]
    sources = {source for _, own in metrics.values() for source in own}
    query = {"metric_type": "|".join(sorted(sources)), "access_method": "Regular"}
    query["attributes_to_show"] = "Data_Type|Access_Method|YOP" if report == "JR5" else "Data_Type|Access_Method"
    if data_types:
        query["data_type"] = "|".join(sorted(data_types))
    return query


def fetch(customer: str, report: str, begin: str, end: str) -> dict:
    parameters = {"customer_id": customer, "begin_date": begin, "end_date": end, **narrow_query(report)}
    source = "dr" if report == "DB1" else "tr"
    return json.loads(client.get(f"{sys.argv[1]}/r51/reports/{source}", params=parameters).content)


def counts_of(item: dict, report: str) -> Counter:
    """By year of publication, month and Release 5 metric."""
    data_types, counts = REPORTS[report][0], Counter()
    for row in item.get("Attribute_Performance", [item]):
        if row["Access_Method"] != "Regular" or (data_types and row["Data_Type"] not in data_types):
            continue
        year = row["YOP"] if report == "JR5" else ""
        if row is item:  # Release 5
            for performance in row["Performance"]:
                for instance in performance["Instance"]:
                    counts[year, performance["Period"]["Begin_Date"][:7], instance["Metric_Type"]] += instance["Count"]
        else:
            for metric, by_month in row["Performance"].items():
                for month, count in by_month.items():
                    counts[year, month, metric] += int(count)
    return counts


def performances(item: dict, report: str, months: dict[str, tuple[str, str]]) -> list[tuple]:
    """Each as its year, dates, category and (metric, count) pairs."""
    counts, found = counts_of(item, report), []
    for year in sorted({year for year, _, _ in counts}, reverse=True):
        for month, dates in months.items():
            by_category = defaultdict(list)
            for metric, (category, sources) in REPORTS[report][2].items():
                count = sum([counts[year, month, source] for source in sources])
                if count or not year:
                    by_category[category].append((metric, count))
            found += [(year, dates, *each) for each in by_category.items()]
    return found


def identifiers(item: dict) -> list[tuple[str, str]]:
    given = item["Item_ID"]
    given = {each["Type"]: each["Value"] for each in given} if isinstance(given, list) else given
    return [(legacy, given[kind]) for kind, legacy in ID_TYPES.items() if kind in given]


def name_of(item: dict) -> str:
    return item.get("Title") or item.get("title") or item["Database"]
