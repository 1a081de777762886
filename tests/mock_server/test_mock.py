"""The well-behaved mock, against the standards, a real harvester and the gateway."""

import json
from collections import Counter
from datetime import date
from functools import cache
from io import BytesIO

import jsonschema
import pytest
import zeep
from celus_nigiri.client import Sushi5Client, Sushi51Client
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from support import SHARED, SOAP_12, TODAY, Gateway, Response, http, needs_shared, soap
from sushi_bridge.model.months import Month
from sushi_bridge.reports.catalogue import RECIPES
from sushi_bridge.standard.counter_api import KINDS
from sushi_bridge.tools.mock import usage
from sushi_bridge.tools.mock.legacy import ARCHIVE_UNTIL
from sushi_bridge.tools.mock.provider import MockProvider
from sushi_bridge.tools.mock.usage import MOST_TITLES

PATHS = {"5": "", "5.1": "/r51"}
LEGACY = [(recipe.name, release) for releases, recipe in RECIPES for release in releases.split()]
SHOW_ALL = {
    ("5", "TR"): "Data_Type|Section_Type|YOP|Access_Type|Access_Method",
    ("5.1", "TR"): "YOP|Access_Type|Access_Method",
    ("5", "IR"): "Data_Type|YOP|Access_Type|Access_Method|Authors|Publication_Date|Article_Version",
    ("5.1", "IR"): "YOP|Access_Type|Access_Method|Authors|Publication_Date|Article_Version",
    **{("5", source): "Data_Type|Access_Method" for source in ("DR", "PR")},
    **{("5.1", source): "Access_Method" for source in ("DR", "PR")},
}


@pytest.fixture(params=PATHS)
def release(request):
    return request.param


def get(mock, release, path, **parameters):
    parameters = {"customer_id": "demo", "begin_date": "2025-01", "end_date": "2025-03", **parameters}
    return http.get(f"{mock.counter_url}{PATHS[release]}/{path}", params=parameters)


def ask(mock, *arguments, **keywords):
    return Gateway(mock.url).ask(*arguments, url=mock.soap_url, **keywords)


def codes(report):
    return [each["Code"] for each in report["Report_Header"].get("Exceptions", [])]


def cells(report):
    """Counts by metric and month, of either release."""
    found = Counter()
    for parent in report["Report_Items"]:
        for item in parent.get("Items", [parent]):
            for row in item.get("Attribute_Performance", []):
                found.update({(m, month): n for m, counts in row["Performance"].items() for month, n in counts.items()})
            for each in item.get("Performance", []):
                found.update(
                    {(i["Metric_Type"], each["Period"]["Begin_Date"][:7]): i["Count"] for i in each["Instance"]}
                )
    return found


def requests(report):
    return sum(count for (metric, _), count in cells(report).items() if metric == "Total_Item_Requests")


@cache
def openapi(release):
    return json.loads((SHARED / f"standards/counter-api/r{release.replace('.', '')}.json").read_bytes())


def assert_valid(release, path, response):
    document = openapi(release)
    responses = document["paths"][f"{PATHS[release]}/{path}"]["get"]["responses"]
    described = responses.get(str(response.status_code)) or responses["default"]
    if release == "5.1":
        described = document["components"]["responses"][described["$ref"].split("/")[-1]]["content"]["application/json"]
    jsonschema.Draft202012Validator(document | described["schema"]).validate(response.json())


@needs_shared
def test_every_report_and_list_is_valid_by_counters_openapi_files(mock, release):
    reports = [f"reports/{report_id.lower()}" for report_id in KINDS[release]]
    assert {f"{PATHS[release]}/{path}" for path in (*reports, "status", "reports", "members")} == {
        *openapi(release)["paths"]
    }
    for path in ("status", "reports", "members"):
        assert_valid(release, path, get(mock, release, path, customer_id="consortium"))
    for path in reports:
        response = get(mock, release, path, end_date="2025-01")
        assert_valid(release, path, response)
        assert (codes(response.json()), bool(cells(response.json()))) == ([], True), path


@needs_shared
@pytest.mark.parametrize("source", ["TR", "DR", "PR", "IR"])
def test_a_report_with_every_attribute_is_valid_and_has_the_same_counts(mock, release, source):
    path = f"reports/{source.lower()}"
    more = {"include_parent_details": "True"} if source == "IR" else {}
    response = get(mock, release, path, attributes_to_show=SHOW_ALL[release, source], end_date="2025-01", **more)
    assert_valid(release, path, response)
    assert codes(response.json()) == []
    assert all(name.encode() in response.content for name in SHOW_ALL["5.1", source].split("|"))
    assert cells(response.json()) == cells(get(mock, release, path, end_date="2025-01").json())


@needs_shared
def test_exceptions_are_valid_by_counters_openapi_files(mock, release):
    for code in (1000, 1010, 1011, 1020, 1030, 2000, 2010, 2011, 2020, 3020, 0, 7, 3030, 3031, 3032, 3040, 3070):
        response = get(mock, release, "reports/pr", customer_id=f"exception-{code}")
        assert_valid(release, "reports/pr", response)
        assert (codes(response.json()) if response.status_code == 200 else [response.json()["Code"]]) == [code]


@pytest.mark.parametrize("report", ["tr", "dr", "pr", "ir", "ir_m1"])
def test_celus_nigiri_harvests_it(mock, release, report):
    client = {"5": Sushi5Client, "5.1": Sushi51Client}[release](mock.counter_url, "demo", "anyone")
    file = BytesIO()
    harvested = client.get_report_data(report, "2025-01", "2025-03", output_content=file)
    assert harvested.errors == harvested.warnings == []
    file.seek(0)
    found = Counter()
    for record in harvested.read_report(*harvested.fd_to_dicts(file)):
        found[record.metric, f"{record.start:%Y-%m}"] += record.value
    assert found == cells(get(mock, release, f"reports/{report}").json()) != {}


@pytest.mark.parametrize("source", PATHS)
def test_the_gateway_on_the_json_gives_what_the_soap_gives(mock, start_gateway, source):
    gateway = start_gateway(mock.counter_url, release=source, archive_until=ARCHIVE_UNTIL)
    # Release 5 cannot tell media apart, and 5.1 cannot tell chapters from whole books.
    unlike = {"5": ["MR2"], "5.1": ["BR2", "TR1", "CR1"]}[source]
    for report, release in LEGACY:
        customer = "consortium" if report.startswith("CR") else "demo"
        native = ask(mock, report, customer=customer, release=release)
        bridged = gateway.ask(report, customer=customer, release=release)
        assert native.numbers == bridged.numbers == []
        metrics = bridged.by_metric.keys() - {"result_click"}  # which Release 5 counts as a record_view
        own, theirs = ({key: n for key, n in each.cells.items() if key[2] in metrics} for each in (native, bridged))
        assert (own == theirs) == (report not in unlike), (report, release)
        assert mock.counts(customer, report, "2025-01", "2025-03", release) == +Counter(native.cells)


def test_jr1_has_pdf_and_html_that_add_up(mock):
    by_metric = ask(mock).by_metric
    assert by_metric["ft_total"] == by_metric["ft_pdf"] + by_metric["ft_html"] > by_metric["ft_pdf"] > 0


@pytest.mark.parametrize("version", ["1_0", "1_3", "1_5"])
def test_the_oldest_generations(mock, version):
    for report, release in (*((name, "2") for name in ("JR1", "JR1a", "JR2", "DB1", "DB2", "DB3")), ("BR2", "1")):
        body = soap(report, release=release, envelope=SOAP_12).replace(b"sushi/counter", b"sushi")
        body = body.replace(b'/sushi"', f'/sushi/{version}"'.encode())
        response = Response(http.post(mock.soap_url, content=body).content)
        counts = response.root.xpath("//*[@start] | //*[local-name() = 'Count']")
        assert sum(int(each.text) for each in counts) == sum(ask(mock, report, release="3").cells.values()) > 0


@pytest.mark.parametrize("release", ["4", "3", "2"])
def test_zeep_harvests_from_each_wsdl(mock, release):
    response = zeep.Client(f"{mock.soap_url}?wsdl&release={release}").service.GetReport(
        Requestor={"ID": "anyone", "Name": "", "Email": ""},
        CustomerReference={"ID": "demo"},
        ReportDefinition={
            "Name": "JR1",
            "Release": release,
            "Filters": {"UsageDateRange": {"Begin": date(2025, 1, 1), "End": date(2025, 1, 31)}},
        },
    )
    assert "Journal of Marine Ecology" in str(response.Report)
    assert mock.journal()[-1]["problems"] == []


def test_one_body_of_usage_is_behind_every_report(mock, release):
    titles, databases, platform, items = (
        requests(get(mock, release, f"reports/{source}").json()) for source in ("tr", "dr", "pr", "ir")
    )
    assert databases == platform == items == titles + requests(get(mock, release, "reports/ir_m1").json())
    jr1, open_access = (ask(mock, report).by_metric["ft_total"] for report in ("JR1", "JR1GOA"))
    assert requests(get(mock, release, "reports/tr_j3").json()) == jr1
    if release == "5":  # 5.1's view also leaves out what is free to read
        assert requests(get(mock, release, "reports/tr_j1").json()) == jr1 - open_access


@pytest.mark.parametrize(
    ("source", "name", "parts"),
    [
        ("tr", "access_method", ["Regular", "TDM"]),
        ("tr", "yop", ["0001-1999", "2000-2013|2014", "2015-9999"]),
        ("tr", "metric_type", ["Total_Item_Requests"]),
        ("dr", "database", [usage.made_up_name("Database", number) for number in range(3)]),
        ("ir", "yop", ["0001-2013", "2014-9999"]),
    ],
)
def test_filters_divide_the_usage(mock, release, source, name, parts):
    reports = [get(mock, release, f"reports/{source}", **{name: part}).json() for part in parts]
    assert all(requests(report) and not codes(report) for report in reports)
    assert sum(map(requests, reports)) == requests(get(mock, release, f"reports/{source}").json())


def test_one_item_and_totals(mock, release):
    report = get(
        mock, release, "reports/tr", item_id=usage.issn(0), granularity="totals", access_method="Regular"
    ).json()
    assert {month for _, month in cells(report)} == {"2025-01"}
    only = ask(mock, options=f'<s:Filter Name="ItemIdentifier">journal:issn:{usage.issn(0)}</s:Filter>')
    assert (len(only.items), only.by_metric["ft_total"]) == (1, requests(report))


@pytest.mark.parametrize(
    ("path", "parameters", "code"),
    [
        ("tr", {"colour": "red"}, 3050),
        ("tr_j1", {"yop": "2020"}, 3050),
        ("tr", {"data_type": "Journal|Scroll"}, 3060),
        ("tr", {"metric_type": "Searches_Regular"}, 3060),
        ("tr", {"country_code": "CA"}, 3060),
        ("tr", {"yop": "2020-2010"}, 3060),
        ("tr", {"platform": "Another"}, 3060),
        ("pr", {"attributes_to_show": "YOP"}, 3062),
        ("ir", {"include_component_details": "True"}, 3063),
    ],
)
def test_a_wrong_parameter_is_ignored_and_reported(mock, path, parameters, code):
    report = get(mock, "5.1", f"reports/{path}", **parameters).json()
    assert (codes(report), cells(report)) == ([code], cells(get(mock, "5.1", f"reports/{path}").json()))


@pytest.mark.parametrize(
    ("begin", "end", "expected", "months"),
    [
        ("2025-05", "2025-07", [3031], {"2025-05"}),
        ("2014-11", "2015-01", [3032], {"2015-01"}),
        ("2014-01", "2014-02", [3032], set()),
        ("2020-04", "2020-04", [3030], set()),
    ],
)
def test_months_without_usage(mock, release, begin, end, expected, months):
    report = get(mock, release, "reports/tr", begin_date=begin, end_date=end).json()
    assert (codes(report), {month for _, month in cells(report)}) == (expected, months)
    root = etree.fromstring(http.post(mock.soap_url, content=soap("JR1", begin, end)).content)
    assert [int(each.text) for each in root.iter("{*}Number")] == expected
    assert {each.text[:7] for each in root.iterfind(".//{*}Period/{*}Begin")} == months


def test_release_51_answers_only_with_its_own_codes(mock):
    assert get(mock, "5.1", "reports/tr", customer_id="0000000000000000").json()["Code"] == 2011
    assert get(mock, "5", "reports/tr", customer_id="0000000000000000").json()["Code"] == 2010
    assert [get(mock, each, "reports/tr", customer_id="needs-address").json()["Code"] for each in PATHS] == [2030, 2000]
    for unknown in (get(mock, "5.1", "reports/zz9"), get(mock, "5.1", "reports/tr", customer_id="only-release-5")):
        assert unknown.status_code == 404 and "Code" not in unknown.text
    assert get(mock, "5", "reports/zz9").json()["Code"] == 3000


def test_days_in_the_wrong_order_are_refused(mock, release):
    assert get(mock, release, "reports/tr", begin_date="2025-01-15", end_date="2025-01-10").json()["Code"] == 3020


def test_each_member_has_its_own_usage_and_the_consortium_has_their_sum():
    provider = MockProvider(members=50, today=lambda: TODAY)
    each = [Counter(provider.counts(f"member-{n}", "JR1", "2025-01", "2025-01")) for n in range(1, 51)]
    assert len({frozenset(counts.items()) for counts in each}) == 50
    whole = provider.counts("consortium", "JR1", "2025-01", "2025-01")
    assert all(whole[key] == count for key, count in sum(each, Counter()).items() if key[2] == "ft_total")
    assert MockProvider(seed=2).counts("member-1", "JR1", "2025-01", "2025-01") != each[0]


@settings(max_examples=40)
@given(st.sampled_from(LEGACY), st.integers(0, 100), st.integers(0, 6), st.integers(0, 6), st.integers(1, 9))
def test_a_months_counts_do_not_depend_on_the_range(report, offset, before, after, seed):
    month, (name, release) = Month(2016, 1).plus(offset), report
    alone = MockProvider(seed=seed).counts("demo", name, str(month), str(month), release)
    among = MockProvider(seed=seed).counts("demo", name, str(month.plus(-before)), str(month.plus(after)), release)
    assert alone == {key: count for key, count in among.items() if key[1] == str(month)}


@given(st.integers(0, MOST_TITLES))
def test_identifiers_have_their_check_digits(number):
    issn, isbn = (text.replace("-", "") for text in (usage.issn(2 * number), usage.isbn(number)))
    assert len(issn) == 8 and sum((8 - i) * "0123456789X".index(c) for i, c in enumerate(issn)) % 11 == 0
    assert len(isbn) == 13 and sum(int(c) * (1, 3)[i % 2] for i, c in enumerate(isbn)) % 10 == 0
    assert 3500 <= int(usage.isbn(number).split("-")[2]) <= 8849  # Only these publishers of 979-8 have four digits.


def test_a_million_titles_are_streamed(mock):
    query = "customer_id=titles-1000000&begin_date=2025-01&end_date=2025-03"
    for method, url, body in (
        ("GET", f"{mock.counter_url}/r51/reports/tr?{query}", None),
        ("GET", f"{mock.counter_url}/r51/reports/ir?{query}", None),
        ("POST", mock.soap_url, soap(customer="titles-1000000")),
    ):
        with http.stream(method, url, content=body) as response:
            assert b"Journal of Marine Ecology" in next(response.iter_bytes(2**15))
    assert len(ask(mock, "TR2", customer="titles-100").total_by(0)) > 90
