"""The item rules."""

import pytest

from replies import COUNTS, exception, item5, item51, report5, report51, row
from support import Response, as_bytes, translated
from sushi_bridge.cli import main

DOUBLED = {month: 2 * count for month, count in COUNTS.items()}


def test_equal_items_are_summed_wherever_they_stand():
    response = translated(report5(item5(YOP="2020"), item5(Title="Other"), item5(Title=" Acta ", YOP="2021")))
    assert (len(response.items), response.total_by(0)) == (2, {"Acta": 30, "Other": 15})


def test_a_tidy_and_an_untidy_row_of_one_item_are_summed():
    ids = [{"type": "print_issn", "value": "1234-567x"}]
    response = translated(report51(item51(), item51(Item_ID=ids)))
    assert (len(response.items), response.by_month) == (1, DOUBLED)


@pytest.mark.parametrize("other", [{"Publisher": "B"}, {"Platform": "B"}, {"Item_ID": {"DOI": "10.1/b"}}])
def test_titles_that_only_share_a_name_stay_apart(other):
    assert len(translated(report51(item51(), item51(**other))).items) == 2


def test_identifiers():
    ids = {"URI": "u", "Linking_ISSN": "l", "Online_ISSN": "o", "ISBN": "i", "DOI": "d", "Proprietary_ID": "p"}
    listed = [{"Type": kind, "Value": value} for kind, value in [*ids.items(), ("ISBN", "j")]]
    expected = [("Online_ISSN", "O"), ("Online_ISBN", "i"), ("DOI", "d"), ("Proprietary", "p")]
    assert translated(report51(item51(Item_ID=ids))).identifiers() == expected
    assert translated(report5(item5(Item_ID=listed))).identifiers() == [*expected, ("Online_ISBN", "j")]


def test_an_isbn_with_and_without_hyphens_is_one_book():
    books = [item51(row(Data_Type="Book"), Item_ID={"ISBN": isbn}) for isbn in ("978-1-23-456789-7", "9781234567897")]
    response = translated(report51(*books), "BR2")
    assert (response.identifiers(), response.by_month) == ([("Online_ISBN", "978-1-23-456789-7")], DOUBLED)


@pytest.mark.parametrize("title", [None, "", " \t"])
def test_an_item_with_no_name_takes_its_first_identifier(title):
    assert translated(report51(item51(Title=title, Item_ID={"DOI": "d", "ISBN": "i"}))).total_by(0) == {"d": 15}


def test_text_stays_text():
    title = 'A\x00\x0b<b>&amp;"%d %s"\r\n]]>\ufffe\ud83d 😀'
    assert translated(report51(item51(Title=title))).total_by(0) == {'A<b>&amp;"%d %s" ]]> 😀': 15}


def test_every_known_month_has_every_metric_and_unused_items_are_left_out():
    used = item51(row({"2025-01": 4}, "No_License"), row({"2025-03": 1}, "No_License"))
    response = translated(report51(used, item51(row({"2025-02": 0}, "No_License"), Title="Unused")), "JR2")
    assert list(response.cells.values()) == [0, 4, 0, 0, 0, 1]
    assert list(response.by_metric) == ["turnaway", "no_license"]


def test_jr5_writes_only_cells_with_usage_under_one_item():
    years = {"2020": "2025-01", "9999": "2025-02", "0001": "2025-03", "n/a": "2025-03", None: "2025-03"}
    rows = [row({month: 2}, YOP=year) for year, month in years.items()]
    response = translated(report51(item51(*rows[:2]), item51(row(YOP="2020"), Title="B"), item51(*rows[2:])), "JR5")
    cells = [
        (each.get("PubYr"), each.findtext(".//{*}Count")) for each in response.items[0].findall("{*}ItemPerformance")
    ]
    assert (len(response.items), cells) == (2, [("9999", "2"), ("2020", "2"), ("0001", "6")])


def test_jr5_cannot_be_made_where_no_row_has_a_year():
    assert translated(report51(item51()), "JR5").error == 3000


def test_br2_takes_every_section_but_the_whole_book():
    books = [
        item5(Title=f"{s}", Data_Type="Book", Section_Type=s) for s in ("Chapter", "Section", None, "Book", "Other")
    ]
    assert list(translated(report5(*books), "BR2").total_by(0)) == ["Chapter", "None", "Other", "Section"]


def test_br2_cannot_be_made_where_release_5_refused_to_show_sections():
    book = item5(Data_Type="Book")
    assert translated(report5(book), "BR2").by_month == COUNTS
    assert translated(report5(book, exceptions=[exception(3062)]), "BR2").error == 3000


def test_rows_are_filtered_again_in_any_letter_case():
    rows = [row(Data_Type="journal", Access_Method="REGULAR"), row(Access_Method="TDM"), row(Data_Type="Patent")]
    response = translated(report51(item51(*rows, row(metric="Unique_Item_Requests"))))
    assert (response.by_month, response.numbers) == (COUNTS, [])


@pytest.mark.parametrize(
    ("filters", "said", "numbers", "total"),
    [
        ({}, None, [], 15),
        ({"Access_Method": ["Regular"]}, None, [], 15),
        ({"Access_Method": ["TDM"]}, None, [3040], 0),
        ({"Access_Method": ["Regular", "TDM"]}, None, [3000], 0),
        ({}, exception(3050), [3000], 0),
        ({}, exception(3060, "access_method"), [3000], 0),
        ({"Access_Method": ["Regular"]}, exception(3050), [], 15),
        ({}, exception(3060, "platform cannot be changed"), [], 15),
        ({}, exception(3050, "attributes_to_show=Access_Method"), [], 15),
        ({}, exception(3062, "Access_Method"), [], 15),
    ],
)
def test_an_attribute_that_the_row_lacks(filters, said, numbers, total):
    response = translated(report51(item51(row(Access_Method=None)), filters=filters, exceptions=[said] if said else []))
    assert (response.numbers, sum(response.cells.values())) == (numbers, total)


@pytest.mark.parametrize(
    ("filters", "narrower"),
    [
        ({"Access_Type": "Controlled"}, True),
        ({"YOP": "2000-2020|2024"}, True),
        ({"Item_ID": "10.1/a"}, True),
        ({"Access_Type": "Controlled|OA_Gold"}, False),
        ({"YOP": "0001-2000|1990-9999", "Access_Type": "All", "Section_Type": ""}, False),
        ({"Platform": "Site", "Data_Type": "Journal|Book"}, False),
    ],
)
def test_an_imposed_filter_is_3040(filters, narrower):
    response = translated(report5(item5(), filters=filters))
    assert (response.by_month, response.numbers) == (COUNTS, [3040] if narrower else [])
    assert translated(report5(filters=filters)).error == (3040 if narrower else 3030)


def test_usage_under_an_unknown_access_method_is_not_no_usage():
    odd = row(Access_Method="Normal")
    partial = translated(report51(item51(row(), odd)))
    assert (partial.by_month, partial.numbers) == (COUNTS, [3040])
    assert translated(report51(item51(odd))).error == 3040
    assert translated(report51(item51(row(), odd | {"Data_Type": "Book"}))).numbers == []


def test_ai_usage_is_in_no_report_and_is_no_warning():
    agents = [row(metric=metric, Access_Method="Agent") for metric in ("Total_AI_Requests", "AI_Responses_Generated")]
    response = translated(report51(item51(row(), *agents), filters={"Access_Method": ["Regular", "Agent"]}))
    assert (response.by_month, response.numbers) == (COUNTS, [])


def test_a_standard_view_is_narrow_even_where_its_header_is_silent(tmp_path, capsysbinary):
    (tmp_path / "view.json").write_bytes(as_bytes(report51(item51(), Report_ID="TR_J1")))
    main(["convert", str(tmp_path / "view.json"), "--report", "JR1"])
    assert Response(capsysbinary.readouterr().out).numbers == [3040]


def test_a_header_that_repeats_an_ignored_filter_proves_nothing(gateway, provider):
    hidden = item51(row(Access_Method=None))
    provider.reply(report51(hidden))
    provider.reply(
        report51(hidden, filters={"Access_Method": "Regular"}, exceptions=[exception(3060, "access_method")])
    )
    assert (gateway.ask().error, provider.asked[1].query["access_method"]) == (3000, "Regular")


def test_months_outside_the_request_are_dropped():
    response = translated(report51(item51(row(COUNTS | {"2024-12": 9, "1999-01": 9, "2025-04": "bad"}))))
    assert (response.by_month, response.numbers) == (COUNTS, [])


@pytest.fixture(params=["5", "5.1"])
def reply_with(request):
    return lambda counts: report5(item5(counts)) if request.param == "5" else report51(item51(row(counts)))


@pytest.mark.parametrize("count", ["5", " 5 ", 5.0, "5.0"])
def test_whole_numbers_in_other_forms(reply_with, count):
    response = translated(reply_with(COUNTS | {"2025-02": count}))
    assert (response.by_month, response.numbers) == (COUNTS, [])


@pytest.mark.parametrize("count", [-1, 1.5, None, True, "", "many", "1,200", "1.200", [5], 10**30, 1e300])
def test_any_other_count_is_left_out_and_is_not_zero(reply_with, count):
    response = translated(reply_with(COUNTS | {"2025-02": count}))
    assert (response.by_month, response.numbers) == ({"2025-01": 3, "2025-03": 7}, [3040])
    assert translated(reply_with({"2025-02": count})).error == 3040


def test_a_count_without_a_month_leaves_no_zero_in_its_item():
    response = translated(report51(item51(row({"2025-01": 3, "spring": 5})), item51(Title="B")))
    assert [key[1] for key in response.cells if key[0] == "Acta"] == ["2025-01"]
    assert response.numbers == [3040]


def test_a_bad_count_that_the_report_does_not_need_is_no_warning():
    assert translated(report51(item51(row(), row({"2025-01": -1}, "No_License")))).numbers == []


NO_ITEMS = [
    *(None, 7, "x", {}),
    {"Title": "B", "Usage": [1]},
    item51() | {"Attribute_Performance": 7},
    {"Name": "A", "Uses": 15},
    {"Label": "Moss Letters"},
    {"error": "query timed out"},
    {"Platform": "Site", "Publisher": "Press"},
    {"Title": "B", "Metric_Type": "Total_Item_Requests", "Jan-2025": 3, "Feb-2025": "5"},
    {"Title": "B", "Performance": [], "error": "query timed out"},
    {"Title": "B", "Attribute_Performance": [{"Data_Type": "Journal", "Uses": 15}]},
    {"Title": "B", "Attribute_Performance": [{"Data_Type": "Journal"}], "Uses": 15},
    {"Attribute_Performance": []},
    item51(Title="", Item_ID={}),
    item5(Title="", Item_ID=[]),
]


@pytest.mark.parametrize("junk", NO_ITEMS)
def test_an_unreadable_item_is_3040(junk):
    response = translated(report51(item51(), junk))
    assert (response.by_month, response.numbers) == (COUNTS, [3040])
    assert translated(report51(junk)).error == 3040


@pytest.mark.parametrize(
    "unused",
    [
        {"Item_ID": {"DOI": "10.1/b"}, "YOP": "2020", "Remark": None},
        {"Title": "B", "Publisher_ID": {"ISNI": ["1"]}, "Attribute_Performance": [{"Data_Type": "Journal"}]},
        item51(row({"2025-01": 0}, Remark="x"), Subject="Mosses"),
    ],
)
def test_a_named_item_that_hides_no_counts_has_no_usage(unused):
    assert translated(report51(unused)).error == 3030


@pytest.mark.parametrize("report_id", ["PR", None])
def test_only_in_a_platform_report_does_its_platform_name_an_item(report_id):
    platform = {"Platform": "Site", "Attribute_Performance": [row(metric="Searches_Platform", Data_Type="Platform")]}
    response = translated(report51(platform, {"Platform": "Unused"}, Report_ID=report_id), "PR1")
    assert (response.by_metric["search_reg"], response.numbers) == (15, [])
    assert translated(report51(platform, {"Platform": "B", "Uses": 1}, Report_ID=report_id), "PR1").numbers == [3040]


@pytest.mark.parametrize(
    ("parent", "numbers"),
    [
        ({"Items": []}, []),
        ({"Title": "Album", "Items": [{"Item": "Unused", "Authors": [{"Name": "A"}]}]}, []),
        ({"Items": [{"Item": "Clip", "Platform": "Site", "Uses": 15}]}, [3040]),
        ({"Items": [], "error": "query timed out"}, [3040]),
        ({"error": "query timed out"}, [3040]),
    ],
)
def test_an_item_report_has_the_same_rule(tmp_path, capsysbinary, parent, numbers):
    clip = {"Item": "Clip", "Platform": "Site", "Attribute_Performance": [row(Data_Type="Sound")]}
    (tmp_path / "ir.json").write_bytes(as_bytes(report51({"Items": [clip]}, parent, Report_ID="IR_M1")))
    main(["convert", str(tmp_path / "ir.json"), "--report", "MR1"])
    response = Response(capsysbinary.readouterr().out)
    assert (response.by_month, response.numbers) == (COUNTS, numbers)


def test_jr1a_takes_known_years_up_to_the_archives_end(start_gateway, provider):
    provider.reply(report51(item51(*(row(YOP=year) for year in ("0001", "1950", "1996", "1997", "9999")))))
    assert start_gateway(provider.url, archive_until=1996).ask("JR1a").by_month == DOUBLED
    assert "YOP" in provider.seen[0].query["attributes_to_show"]
    unset = start_gateway(provider.url).ask("JR1a")
    assert unset.error == 3000 and "archive_until" in unset.data


def test_mr2_has_media_types_only_where_the_release_has_them():
    kinds = (
        "Sound",
        "Audiovisual",
        "Audiovisual",
        "Multimedia",
        "Interactive_Resource",
        "Interactive_Resource",
        "Book",
    )
    new = translated(report51(item51(*(row(Data_Type=kind) for kind in kinds)), Report_ID="DR"), "MR2")
    old = translated(report5(item5(Data_Type="Multimedia"), Report_ID="DR"), "MR2")
    assert (new.by_metric, old.by_metric) == ({"audio": 15, "video": 30, "image": 0, "other": 45}, {"other": 15})
    assert new.items[0].findtext("{*}ItemDataType") == "Collection"


def test_tr1_keeps_each_titles_type():
    response = translated(report51(item51(), item51(row(Data_Type="Reference_Work"), Title="B")), "TR1")
    assert [item.findtext("{*}ItemDataType") for item in response.items] == ["Journal", "Book"]
