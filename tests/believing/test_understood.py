"""A reply counts only as far as it is understood."""

import json

import pytest
from library import MONTHS, each_month, seen, usage

from replies import COUNTS, exception, item5, item51, report5, report51, report_list, row
from support import as_bytes, translated
from watching import GOOD

JANUARY_AND_FEBRUARY = item51(row({"2025-01": 9, "2025-02": 10}))
OUTSIDE_THE_CODE = {"error": "timed out", "Report_URL": "/later", "Rows": [[1]], "Page": 1, "Next": "/page/2"}


@pytest.fixture
def database_url():
    """Nothing here depends on the kind of store."""
    return ""


@pytest.mark.parametrize(
    "item",
    [
        {"Name": "A", "Uses": 15},
        {"Title": "A", "Metric_Type": "Total_Item_Requests", "2025-01": 15},
        {"error": "query timed out"},
        {"Label": "Moss Letters"},
    ],
)
def test_an_item_in_no_known_shape_makes_no_zero(item):
    assert translated(report51(item)).error == 3040
    response = translated(report51(JANUARY_AND_FEBRUARY, item))
    assert (response.total_by(0), response.numbers) == ({"Acta": 19}, [3040])
    assert ("Acta", "2025-03", "ft_total") not in response.cells


def test_extra_fields_of_a_good_item_and_a_named_item_without_counts_are_harmless():
    reply = report51(item51(Colour="red"), {"Title": "Unread", "Publisher": "Press", "Platform": "Site"})
    assert seen(translated(reply)) == (COUNTS, [])


@pytest.mark.parametrize("field", OUTSIDE_THE_CODE)
def test_a_field_beside_the_report_is_named(field):
    extra = {field: OUTSIDE_THE_CODE[field]}
    empty, used = translated(report51() | extra), translated(GOOD | extra)
    assert (empty.error, seen(used)) == (1000, (COUNTS, [3040]))
    assert field in empty.data and field in used.data


def test_an_empty_field_beside_the_report_is_harmless():
    assert seen(translated(GOOD | {"error": None, "Next": "", "Rows": []})) == (COUNTS, [])


def test_a_setting_declares_a_field_harmless_for_the_api_and_for_files(library, provider):
    library.configure('release = "5.1"\nharmless_fields = ["Served_By"]\n[providers.p.accounts.filed]')
    provider.reply(GOOD | {"Served_By": "node 7"}, customer="used")
    provider.reply(report51() | {"served_by": "node 7"}, customer="quiet")
    provider.reply(GOOD | {"Served_By": "node 7", "Next": 2}, customer="paged")
    assert seen(library.ask(customer="used")) == (COUNTS, [])
    assert library.ask(customer="quiet").error == 3030
    paged = library.ask(customer="paged")
    assert paged.numbers == [3040] and "Next" in paged.data and "Served_By" not in paged.data
    assert library.load(usage(10, Created="2025-06-01") | {"Served_By": "node 7"}, account="filed")[0] == 0
    assert seen(library.ask(customer="filed")) == (each_month(10), [])


def test_a_file_with_a_field_beside_the_report_is_partial_or_refused(library):
    library.configure_without_api()
    status, said = library.load(report51() | {"error": "timed out"})
    assert status == 2 and '"error"' in said
    library.load(GOOD | {"Next": 2})
    assert seen(library.ask()) == (COUNTS, [3040])


@pytest.mark.parametrize(
    ("text", "march", "numbers"),
    [("Error 3031 Usage Not Ready", {}, [3031]), ("Something went wrong", {}, [1, 3040]), ("None", {"2025-03": 0}, [])],
)
def test_an_exception_in_words(text, march, numbers):
    response = translated(report51(JANUARY_AND_FEBRUARY, exceptions=[text]))
    assert (response.by_month, sorted(response.numbers)) == ({"2025-01": 9, "2025-02": 10} | march, numbers)


def test_usage_by_ai_is_dropped_without_a_warning():
    agent = row(metric="Total_AI_Requests", Access_Method="Agent")
    assert seen(translated(report51(item51(row(), agent)))) == (COUNTS, [])


def test_3070_is_1030_and_is_not_retried(gateway, provider):
    provider.reply(report5(exceptions=[exception(3070, "platform", Severity="Error")]), path="/reports/tr")
    response = gateway.ask()
    assert response.error == 1030 and "platform" in response.data
    assert [harvest.state for harvest in gateway.harvests()] == ["failed"]


def by_query(provider, reply_to, path="/r51/reports/tr"):
    def write(out):
        status, body = reply_to(provider.seen[-1].query)
        out.write(f"HTTP/1.0 {status} -\r\n\r\n".encode() + as_bytes(body))

    provider.replace(write, path=path)


@pytest.mark.parametrize(
    ("begin", "end", "status", "code", "warning"),
    [
        ("2025-01", "2025-05", 200, 3031, 3031),
        ("2024-07", "2025-03", 200, 3032, 3032),
        ("2025-01", "2025-05", 400, 3020, 3031),
        ("2024-07", "2025-03", 400, 3020, 3032),
    ],
)
def test_a_range_that_passes_the_window_gives_the_months_inside(library, provider, begin, end, status, code, warning):
    def reply_to(query):
        dates = {"Begin_Date": query["begin_date"], "End_Date": query["end_date"]}
        if {date[:7] for date in dates.values()} <= set(MONTHS):
            return 200, usage(10)
        return status, report51(exceptions=[exception(code)], filters=dates) if status == 200 else exception(code)

    provider.reply(report_list("2025-01", "2025-03"), path="/r51/reports")
    by_query(provider, reply_to)
    assert seen(library.ask(begin=begin, end=end)) == (each_month(10), [warning])
    assert seen(library.ask()) == (each_month(10), [])


@pytest.mark.parametrize(("code", "window"), [(3031, ("2020-01", "2025-02")), (3032, ("2025-02", "2025-05"))])
def test_an_empty_report_with_3031_or_3032_makes_no_zero_inside_the_window(library, provider, code, window):
    provider.reply(report_list(*window), path="/r51/reports")
    provider.reply(report51(exceptions=[exception(code)]))
    library.ask()
    assert library.ask(begin="2025-02", end="2025-02").error == code


@pytest.mark.parametrize("form", [1030, 3062])
def test_a_provider_that_splits_lists_only_at_commas(library, provider, form):
    journal = item5(each_month(10))
    book = item5(each_month(7), Title="Ferns", Data_Type="Book", Section_Type="Chapter", Item_ID=None)

    def reply_to(query):
        has_pipe = "|" in json.dumps(query)
        if has_pipe and form == 1030:
            return 400, exception(1030)
        shown = query.get("attributes_to_show", "").split(",")
        hidden = {"Data_Type", "Section_Type", "Access_Method"}.difference(shown)
        items = [{name: item[name] for name in item.keys() - hidden} for item in (journal, book)]
        return 200, report5(*items, exceptions=[exception(3062)] if has_pipe else [])

    library.configure("")
    by_query(provider, reply_to, "/reports/tr")
    assert seen(library.ask()) == (each_month(10), [])
    assert seen(library.ask("BR2")) == (each_month(7), [])


def test_a_title_that_a_first_page_lacks_gets_no_zero(library, provider):
    provider.reply(report51(item51(row({"2025-01": 9}), Title="Moss Letters")))
    library.ask(end="2025-01")
    provider.replace(report51(item51(row({"2025-02": 5}))) | {"Next": "/page/2"})
    response = library.ask(end="2025-02")
    assert response.numbers == [3040]
    assert {title: count for (title, month, _), count in response.cells.items() if month == "2025-02"} == {"Acta": 5}


def test_an_old_month_that_was_not_understood_is_asked_for_again(library, provider):
    old = {"begin": "2020-01", "end": "2020-01"}
    dates = {"Begin_Date": "2020-01-01", "End_Date": "2020-01-31"}
    provider.reply(report51(item51(row({"2020-01": 5})), {"error": "query timed out"}, filters=dates))
    assert seen(library.ask(**old)) == ({"2020-01": 5}, [3040])
    provider.replace(report51(item51(row({"2020-01": 8})), filters=dates))
    assert seen(library.ask_later(**old)) == ({"2020-01": 8}, [])


def test_one_views_usage_does_not_vouch_for_an_empty_view_with_3031(library, provider):
    provider.reply([{"Report_ID": "TR_J3"}, {"Report_ID": "TR_B3"}], path="/r51/reports")
    provider.reply(usage(10, Report_ID="TR_J3"), path="/r51/reports/tr_j3")
    provider.reply(report51(exceptions=[exception(3031)], Report_ID="TR_B3"), path="/r51/reports/tr_b3")
    library.ask("BR2")
    assert library.ask().by_month == each_month(10)
    assert library.ask("BR2").error == 3040
