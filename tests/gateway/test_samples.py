"""COUNTER's own sample reports, through the gateway."""

import csv
import json
from collections import Counter, defaultdict
from datetime import date

import pytest

from support import REPORTS, SHARED, Response, needs_shared
from sushi_bridge.cli import main
from sushi_bridge.tools.mock.app import create_mock
from sushi_bridge.tools.mock.usage import Usage, UsedItem

pytestmark = needs_shared

DATES = {"r5": ("2016-01-01", "2016-03-31"), "r51": ("2022-01-01", "2022-12-31")}
ATTRIBUTES = ("Data_Type", "Section_Type", "YOP", "Access_Type", "Access_Method")
DENIALS = {"turnaway": ["Limit_Exceeded"], "no_license": ["No_License"]}
REQUESTS = {"ft_total": ["Total_Item_Requests"]}
DB1 = {
    "search_reg": ["Searches_Regular"],
    "search_fed": ["Searches_Automated", "Searches_Federated"],
    "result_click": ["Total_Item_Investigations"],
    "record_view": ["Total_Item_Investigations"],
}


def records(release, report_id):
    for item in json.loads((SHARED / f"samples/{release}/{report_id}.json").read_bytes())["Report_Items"]:
        fields = {name: item[name] for name in ("Title", "Database", "Publisher", "Platform") if name in item}
        ids, rows = item.get("Item_ID", {}), item.get("Attribute_Performance")
        if release == "r5":
            ids, counts = {each["Type"]: each["Value"] for each in ids}, defaultdict(dict)
            for performance in item["Performance"]:
                for instance in performance["Instance"]:
                    counts[instance["Metric_Type"]][performance["Period"]["Begin_Date"][:7]] = instance["Count"]
            rows = [item | {"Performance": counts}]
        yield UsedItem(fields, ids, [Usage({a: r[a] for a in ATTRIBUTES if a in r}, r["Performance"]) for r in rows])


def view_cells(release, view, measures, **only):
    cells = Counter()
    for record in records(release, view):
        name = record.fields.get("Title") or record.fields.get("Database") or record.fields["Platform"]
        for usage in record.usage:
            if all(usage.attributes[attribute] in values for attribute, values in only.items()):
                for metric, sources in measures.items():
                    for source in sources:
                        cells.update({(name, month, metric): n for month, n in usage.counts.get(source, {}).items()})
    return cells


@pytest.fixture(params=DATES)
def release(request):
    return request.param


@pytest.fixture(params=["honours filters", "ignores filters"])
def ask(request, release, provider, serve, start_gateway):
    today = date(int(DATES[release][0][:4]) + 1, 6, 1)  # or an empty report would be one that is gone
    if request.param == "honours filters":
        url = serve(create_mock(lambda source, months: records(release, source))) + "/counter"
        gateway = start_gateway(url, today=today, release={"r5": "5", "r51": "5.1"}[release])
    else:
        for source in ("TR", "DR", "PR"):
            path = f"{'/r51' if release == 'r51' else ''}/reports/{source.lower()}"
            provider.reply((SHARED / f"samples/{release}/{source}.json").read_bytes(), path=path)
        gateway = start_gateway(provider.url, today=today)
    return lambda report: gateway.ask(report, *DATES[release])


def expected_totals(release, report):
    with (SHARED / "samples/expected-totals.tsv").open() as file:
        rows = [r for r in csv.DictReader(file, delimiter="\t") if (r["samples"], r["report"]) == (release, report)]
    return int(rows[0]["items"]), {row["metric"]: int(row["total"]) for row in rows if int(row["total"])}


def totals(response):
    return len(response.items), {metric: total for metric, total in response.by_metric.items() if total}


def test_totals(ask, release):
    for report in (*REPORTS, "BR4", "BR7", "MR1", "TR1", "TR2"):
        response = ask(report)
        assert totals(response) == expected_totals(release, report), report
        assert response.numbers == ([] if response.items else [3030]), report


def test_cells_agree_with_the_standard_views(ask, release):
    def cells(report):
        return +Counter(ask(report).cells)

    assert cells("JR1") == view_cells(release, "TR_J3", REQUESTS)
    assert cells("JR1GOA") == view_cells(release, "TR_J3", REQUESTS, Access_Type=["OA_Gold", "Open"])
    assert cells("JR1") - cells("JR1GOA") == view_cells(release, "TR_J1", REQUESTS)
    assert cells("JR2") == view_cells(release, "TR_J2", DENIALS)
    assert cells("JR5") == view_cells(release, "TR_J3", REQUESTS)
    assert cells("BR1") == view_cells(release, "TR_B3", {"ft_total": ["Unique_Title_Requests"]})
    assert cells("BR3") == view_cells(release, "TR_B2", DENIALS)
    assert cells("DB1") == view_cells(release, "DR_D1", DB1)
    assert cells("DB2") == view_cells(release, "DR_D2", DENIALS)
    searches = {key: count for key, count in cells("PR1").items() if key[2] == "search_reg"}
    assert searches == view_cells(release, "PR_P1", {"search_reg": ["Searches_Platform"]})
    if release == "r51":  # Release 5's views do not tell chapters from whole books
        assert cells("BR2") == view_cells(release, "TR_B3", REQUESTS)


def test_jr5_has_the_years_of_the_full_report(ask, release):
    by_year = Counter()
    for performance in ask("JR5").root.iterfind(".//{*}ItemPerformance"):
        by_year[performance.get("PubYr")] += int(performance.findtext(".//{*}Count"))
    journals = {"Data_Type": ["Journal"], "Access_Method": ["Regular"]}
    assert by_year == {
        year: view_cells(release, "TR", REQUESTS, YOP=[year], **journals).total()
        for year in {"r5": ["2016"], "r51": ["2022", "2021"]}[release]
    }


def convert(release, report_id, report, capsysbinary):
    status = main(["convert", str(SHARED / f"samples/{release}/{report_id}.json"), "--report", report])
    response = Response(capsysbinary.readouterr().out)
    assert status == (0 if response.items else 1)
    return response


@pytest.mark.parametrize("report", REPORTS)
def test_convert_totals(release, report, capsysbinary):
    source = {"DB": "DR", "PR": "PR"}.get(report[:2], "TR")
    assert totals(convert(release, source, report, capsysbinary)) == expected_totals(release, report)


@pytest.mark.parametrize(
    ("view", "report"),
    [("TR_J3", "JR1"), ("TR_J3", "JR1GOA"), ("TR_J2", "JR2"), ("TR_B3", "BR1"), ("TR_B2", "BR3"), ("DR_D1", "DB1")],
)
def test_a_view_that_holds_the_whole_report_converts_without_a_gap(release, view, report, capsysbinary):
    response = convert(release, view, report, capsysbinary)
    # Two of Release 5's have an empty month at one end, and were made three years after it.
    gone = [3032] if release == "r5" and view in ("TR_J2", "TR_B3") else []
    assert (totals(response), response.numbers) == (expected_totals(release, report), gone)


@pytest.mark.parametrize("report", REPORTS)
def test_no_view_gives_other_totals_without_saying_so(release, report, capsysbinary):
    for path in (SHARED / "samples" / release).glob("*_*.json"):
        response = convert(release, path.stem, report, capsysbinary)
        if not set(response.numbers) & {1000, 3000, 3040}:
            assert totals(response) == expected_totals(release, report), path.stem


def test_a_metric_that_a_view_lacks_is_left_out_and_not_zero(release, capsysbinary):
    response = convert(release, "PR_P1", "PR1", capsysbinary)
    assert (list(response.by_metric), response.numbers) == (["search_reg"], [3040])
