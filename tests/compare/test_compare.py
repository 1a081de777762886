"""The accounting, the matching of items, and what is unknown."""

import csv
import json
import re
from collections import Counter
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from comparing import (
    ACTA,
    accounting,
    bare,
    compared,
    detail_of,
    differences,
    first_item,
    generated,
    item,
    performance,
    statuses,
)
from replies import COUNTS, exception, item5, item51, report5, report51, row
from support import REPORTS, SHARED, needs_shared, translated
from sushi_bridge.formats.counter.reply import read_reply
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.reports.catalogue import find_recipe
from sushi_bridge.tools.compare import Choices, Incomparable, Input, compare, explain, page, search
from sushi_bridge.tools.compare.counts import ItemStatus
from sushi_bridge.tools.compare.inputs import checked, read_xml


def fates(comparison):
    sums = Counter()
    for part in accounting(comparison).parts:
        sums[part.fate.reason] += part.total
    return sums


def counts_in(value, key=""):
    """Every count above zero of a JSON report, found without the project's reader."""
    if isinstance(value, dict):
        return [count for name, field in value.items() for count in counts_in(field, name)]
    if isinstance(value, list):
        return [count for each in value for count in counts_in(each)]
    return [value] if value and re.fullmatch(r"Count|\d{4}-\d\d", key) else []


def assert_accounted(comparison, body):
    counts, whole = counts_in(json.loads(body)), accounting(comparison)
    assert (whole.counts, whole.total) == (len(counts), sum(counts))
    assert (sum(p.counts for p in whole.parts), sum(p.total for p in whole.parts)) == (len(counts), sum(counts))
    for metric, totals in comparison.totals.items():
        carried = sum(part.total for part in whole.parts if metric in part.fate.metrics)
        assert carried == sum(total.second for total in totals if total.second != "unknown")


@settings(max_examples=40)
@given(st.sampled_from([*REPORTS, "BR4", "TR1", "TR2", "MR1"]), st.sampled_from(["5", "5.1"]), st.data())
def test_every_count_is_accounted_for_and_one_changed_count_is_named(report, release, data):
    body = generated(report, release, data.draw(st.integers(0, 99)))
    response = translated(body, report)
    same = compared(response.body, body)
    assert same.agrees and same.statuses[ItemStatus.AGREES] > 0
    assert_accounted(same, body)

    element = data.draw(st.sampled_from(list(response.envelope.iter("{*}Count"))))
    was, instance = int(element.text), element.getparent()
    element.text = str(was + 7)
    cell = instance.getparent()
    named = (cell.getparent().findtext("{*}ItemName"), cell.findtext("{*}Period/{*}Begin")[:7], instance[0].text)
    changed = compared(etree.tostring(response.envelope), body)
    ((*where, year, old, new),) = differences(changed)
    assert (tuple(where), year, old - new, changed.agrees) == (named, cell.get("PubYr", ""), 7, False)
    ((each, (count,)),) = changed.differing_counts(search(changed))
    assert sum(source.value for source in explain(changed, each.number, *count[:3]).made_of["JSON"]) == new


@needs_shared
@pytest.mark.parametrize("release", ["r5", "r51"])
def test_counters_samples_are_accounted_for(release):
    dates = {"r5": ("2016-01", "2016-03"), "r51": ("2022-01", "2022-12")}[release]
    with (SHARED / "samples/expected-totals.tsv").open() as file:
        rows = [each for each in csv.DictReader(file, delimiter="\t") if each["samples"] == release]
    for expected in filter(lambda each: int(each["total"]), rows):
        source = find_recipe(ReportRequest(expected["report"], "4")).source
        body = (SHARED / f"samples/{release}/{source}.json").read_bytes()
        comparison = compared(translated(body, expected["report"], *dates).body, body)
        assert comparison.agrees
        assert_accounted(comparison, body)
        carried = [part.total for part in accounting(comparison).parts if expected["metric"] in part.fate.metrics]
        assert sum(carried) == int(expected["total"])


def test_each_reason_is_named_also_where_the_counts_agree():
    january = lambda count: {"2025-01": count}  # noqa: E731
    rows = [row(), row(january(28), Access_Method="TDM"), row(january(40), "No_License"), row({"2024-12": 9})]
    reply = report51(item51(*rows), item51(row(january(2), Data_Type="Book"), Title="Tome", Item_ID={}))
    comparison = compared(translated(reply).body, reply)
    assert comparison.agrees
    assert fates(comparison) == {
        "carried over": 15,
        "TDM": 28,
        "another metric": 40,
        "a month not asked for": 9,
        "another Data_Type (Book)": 2,
    }
    found = explain(comparison, first_item(comparison).number, "2025-01", "ft_total")
    assert [[source.value for source in rows["JSON"]] for rows in found[1:]] == [[3], [28], [40]]
    assert found.losses == "28 TDM"
    with pytest.raises(KeyError):
        explain(comparison, first_item(comparison).number, "2024-12", "ft_total")


def test_a_book_section_is_left_out_for_its_section_type_and_not_for_being_no_journal():
    reply = report5(item5(), item5(Title="Tome", Data_Type="Book", Section_Type="Book"))
    assert fates(compared(translated(reply, "TR1").body, reply))["another Section_Type (Book)"] == 15


def test_items_that_the_request_filters_out_are_no_difference():
    reply = report51(item51(), item51(Title="Other", Platform="Elsewhere"))
    answer = translated(reply, options='<s:Filter Name="Platform">Site</s:Filter>')
    comparison = compared(answer.body, reply)
    assert comparison.agrees and fates(comparison) == {"carried over": 15, "an item not asked for": 15}


@pytest.mark.parametrize(
    ("old", "matched_by"),
    [
        (item("Acta, renamed", Online_ISSN="1234567x"), "identifier"),
        (item("  ACTA. "), "name"),
        (item("Acta", Online_ISSN="9999-9999"), "name"),
        (item("Acta", Print_ISSN="9999-9999"), ""),
    ],
    ids=["ISSN", "spelling", "another kind of ISSN", "only the name"],
)
def test_items_match_by_identifier_and_then_by_name(old, matched_by):
    comparison = compared(bare(old), ACTA)
    assert (first_item(comparison).matched_by, comparison.agrees) == (matched_by, bool(matched_by))


def test_an_identifier_outranks_a_name_and_a_placeholder_is_none():
    ids = {"Acta": {"DOI": "10.1/a"}, "Beta": {"DOI": "10.1/b"}, "Gamma": {"Print_ISSN": "0000-0000"}}
    reply = report51(*(item51(Title=name, Item_ID=each) for name, each in ids.items()))
    comparison = compared(bare(item("Beta", DOI="10.1/A"), item("Delta", Print_ISSN="0000-0000")), reply)
    assert statuses(comparison) == [
        ("Beta", "agrees"),
        ("Beta", "only in JSON"),
        ("Delta", "only in SOAP"),
        ("Gamma", "only in JSON"),
    ]
    assert ("Delta", "2025-01", "ft_total", "", 3, "absent") in differences(comparison)


def test_a_title_that_one_side_splits_is_summed():
    doubled = item(counts={month: 2 * count for month, count in COUNTS.items()}, Print_ISSN="1234-567X")
    assert compared(bare(doubled), report51(item51(), item51(Publisher="New Press"))).agrees


def test_a_title_on_two_platforms_is_compared_on_each():
    def on(platform, january):
        listed = item(counts=COUNTS | {"2025-01": january}, Print_ISSN="1234-567X", DOI="10.1/a")
        return listed.replace("<ItemName>", f"<ItemPlatform>{platform}</ItemPlatform><ItemName>")

    reply = report51(item51(Platform="A", Publisher=""), item51(Platform="B", Publisher=""))
    assert [found[-2:] for found in differences(compared(bare(on("A", 2), on("B", 4)), reply))] == [(2, 3), (4, 3)]


def test_a_title_of_another_data_type_is_found_and_explained():
    comparison = compared(bare(item()), report51(item51(row(Data_Type="Newspaper_or_Newsletter"))))
    detail = detail_of(comparison)
    assert (detail.item.status, detail.totals[0].losses) == (
        ItemStatus.DIFFERS,
        "15 another Data_Type (Newspaper_or_Newsletter)",
    )


def test_a_month_that_one_side_leaves_unknown_is_neither_zero_nor_agreement():
    early = report51(item51(row({"2025-01": 3, "2025-02": 5})), exceptions=[exception(3031)])
    zero = bare(item(counts=COUNTS | {"2025-03": 0}))
    for old, new, march in ((zero, early, (0, "unknown")), (translated(early).body, ACTA, ("unknown", 7))):
        comparison = compared(old, new)
        assert (comparison.agrees, comparison.differing) == (False, 0)
        assert comparison.totals["ft_total"][2][3:] == march == detail_of(comparison).explanations[2].cell[3:]
    neither = compared(translated(early).body, early)
    assert neither.agrees and neither.notes == ["Not compared: 2025-03."] and "2 counts" in neither.verdict


def test_a_metric_that_the_json_filters_out_is_unknown():
    reply = report51(item51(row(metric="No_License")))
    narrow = report51(item51(row(metric="No_License")), filters={"Metric_Type": ["No_License"]})
    comparison = compared(translated(reply, "JR2").body, narrow)
    assert not comparison.agrees and comparison.uncompared_metrics[0][:3] == ("turnaway", 0, "unknown")
    assert "limited to Metric_Type=No_License" in comparison.notes[0]


@pytest.mark.parametrize("counts", [COUNTS | {"2025-02": "many"}, {"2025-02": "many"}], ids=["one", "the only one"])
def test_an_unreadable_count_is_not_zero(counts):
    reply = report51(item51(row(counts)), item51(Title="Beta", Item_ID={}))
    comparison = compared(bare(item(counts=counts | {"2025-02": 0}), item("Beta")), reply)
    assert not comparison.agrees and accounting(comparison).unreadable == 1
    assert statuses(comparison) == [("Acta", "not compared"), ("Beta", "agrees")]
    found = explain(comparison, first_item(comparison).number, "2025-02", "ft_total")
    assert (found.cell.second, found.losses) == ("unknown", "unreadable")
    assert [part.metric for part in accounting(comparison).parts] == ["Total_Item_Requests"]


@pytest.mark.parametrize("failing", ["SOAP", "JSON", "both"])
def test_a_failure_never_agrees(failing):
    refused = report51(item51(), exceptions=[exception(2010)])
    comparison = compared(
        translated(ACTA if failing == "JSON" else refused).body, ACTA if failing == "SOAP" else refused
    )
    assert (comparison.agrees, comparison.verdict) == (False, "No count can be compared.")
    numbers = [[each.number for each in said] for said in comparison.exceptions.values()]
    assert numbers[:2] == [["2010"] * (failing != "JSON"), ["2010"] * (failing != "SOAP")]
    assert {total.difference for total in comparison.totals["ft_total"]} == {None}
    assert fates(comparison) == {"carried over" if failing == "SOAP" else "the reply gives no report": 15}


def test_no_usage_is_zero():
    empty = report51(exceptions=[exception(3030)], Created="2025-06-01T00:00:00Z")
    assert compared(translated(empty).body, empty).agrees
    assert statuses(compared(translated(empty).body, ACTA)) == [("Acta", "only in JSON")]
    assert statuses(compared(translated(ACTA).body, empty)) == [("Acta", "only in SOAP")]
    assert not compared(translated(empty).body, empty, today=date(2025, 4, 2)).agrees


def test_a_provider_that_sent_no_json_is_shown_beside_the_gateways_error():
    answer = read_xml("answer", [translated(b"<html>", status=503).body])
    comparison = compare(answer, checked(Input("reply", read_reply(b"<html>", 503))), Choices())
    assert [[each.number for each in said] for said in comparison.exceptions.values()] == [["1010"], [], ["1010"]]


def test_items_are_searched_and_paged_with_the_largest_difference_first():
    reply = report51(*(item51(Title=f"T{n}", Item_ID={"Print_ISSN": f"1234-000{n}"}) for n in range(5)))
    comparison = compared(bare(*(item(f"T{n}", COUNTS | {"2025-01": 3 + n}) for n in range(5))), reply)
    last = page(comparison, search(comparison, differing=True), 99, size=3)
    assert ([detail.item.item.name for detail in last.details], *last[1:]) == (["T1"], 2, 2, 4)
    assert [each.item.name for each in comparison.items(search(comparison, "12340000"))] == ["T0"]


@pytest.mark.parametrize(
    "usage",
    [performance("2025-01", end="2025-03", ft_total=500), performance("2025-01", ft_pdf=500)],
    ids=["sum", "PDF"],
)
def test_an_item_whose_usage_is_all_passed_over_is_a_finding(usage):
    comparison = compared(bare(item(), item("Beta", {}, usage)), ACTA)
    assert statuses(comparison) == [("Acta", "agrees"), ("Beta", "not compared")]
    assert not comparison.agrees and comparison.findings[0].endswith('passed over: 1 item, which is "Beta".')


def test_usage_outside_the_chosen_dates_is_no_finding():
    comparison = compared(bare(item(), item("Beta", {"2025-03": 9})), ACTA, end="2025-02")
    assert comparison.agrees and statuses(comparison) == [("Acta", "agrees"), ("Beta", "no usage")]


def test_a_total_with_a_hole_is_unknown():
    reply = report51(item51(row(COUNTS | {"2025-02": "many"})), item51(Title="Beta", Item_ID={}))
    comparison = compared(bare(item(), item("Beta")), reply)
    assert [total[3:] for total in comparison.totals["ft_total"]] == [(6, 6), (10, "unknown"), (14, 14)]


def test_an_unreadable_item_may_be_any_that_the_json_lacks():
    comparison = compared(bare(item(), item("Beta")), report51("garbage", item51()))
    beta = detail_of(comparison, "Beta")
    assert beta.item.status is ItemStatus.NOT_COMPARED
    assert {each.cell.second for each in beta.explanations} == {"unknown"}
    assert {total.second for total in comparison.totals["ft_total"]} == {"unknown"}
    assert comparison.findings == ["With unreadable counts in the JSON: 1 item."]


def warned(number, counts, data=""):
    said = f"<Exception><Number>{number}</Number><Severity>Warning</Severity><Data>{data}</Data></Exception>"
    return b"<ReportResponse>%b%b</ReportResponse>" % (said.encode(), bare(item(counts=counts)))


@pytest.mark.parametrize(
    ("number", "month"), [(3031, "2025-03"), (3032, "2025-01"), (3040, "2025-02"), (3031, "2025-02")]
)
def test_a_vendors_zeros_under_its_own_warning_are_unknown(number, month):
    comparison = compared(warned(number, COUNTS | {month: 0}), ACTA)
    assert [each[:3] for each in comparison.uncompared_months] == [(month, "unknown", COUNTS[month])]
    assert (comparison.agrees, comparison.differing) == (False, 0)
    assert comparison.notes[0].startswith("The SOAP side is incomplete") == (number == 3040)


def test_the_months_that_a_warning_names_in_its_prose_are_not_believed():
    comparison = compared(warned(3031, {"2025-01": 3, "2025-02": 0, "2025-03": 0}, "2025-03 is not ready"), ACTA)
    assert [each.name for each in comparison.uncompared_months] == ["2025-02", "2025-03"]


def test_a_zero_is_known_where_an_omitted_month_explains_the_warning():
    comparison = compared(warned(3031, {"2025-01": 3, "2025-02": 0}), ACTA, begin="2025-01", end="2025-03")
    assert differences(comparison) == [("Acta", "2025-02", "ft_total", "", 0, 5)]


def test_near_equivalents_that_differ_are_said_to_be_defined_differently():
    def caveats(old, new):
        return [note for note in compared(old, new).notes if note.startswith("Defined differently")]

    database = report51(item51(row(metric="Total_Item_Investigations")), Report_ID="DR")
    clicks = bare(item(counts={}, more=performance("2025-01", result_click=1, record_view=3)), name="DB1")
    (note,) = caveats(clicks, database)
    assert "DB1: result_click. " in note and "one figure" in note
    book, fewer = report51(item51(row(Data_Type="Book"))), bare(item(counts=COUNTS | {"2025-01": 1}), name="BR2")
    assert "once for each chapter" in caveats(fewer, book)[0]
    assert caveats(bare(item(), name="BR2"), book) == caveats(fewer, report5(item5(Data_Type="Book"))) == []


@pytest.mark.parametrize("code", [3050, 3060, 3061, 3062, 3063])
def test_an_empty_report_that_refuses_a_parameter_is_zero_only_if_asked_plainly(code):
    empty = report51(exceptions=[exception(code)], Created="2025-06-01T00:00:00Z")
    with pytest.raises(Incomparable, match="refused a parameter"):
        compared(bare(item()), empty)
    assert statuses(compared(bare(item()), empty, asked_plainly=True)) == [("Acta", "only in SOAP")]


def test_a_count_may_have_a_plus_sign():
    assert compared(bare(item(counts=COUNTS | {"2025-01": "+3"})), ACTA).agrees


@pytest.mark.parametrize("count", [255, 256, 10**15])
def test_small_and_large_counts_are_kept_exactly(count):
    comparison = compared(bare(item(counts=COUNTS | {"2025-01": count})), ACTA)
    assert differences(comparison) == [("Acta", "2025-01", "ft_total", "", count, 3)]


def test_counts_that_add_up_to_too_much_are_refused():
    with pytest.raises(Incomparable, match="more than can be held exactly"):
        compared(bare(*[item(counts={"2025-01": "9" * 16})] * 1000), ACTA)
