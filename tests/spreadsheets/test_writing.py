"""Release 4 spreadsheets: what `convert` and `fetch` write, and what pycounter and the project read from it."""

import io
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pytest
from celus_pycounter import report as pycounter
from flask import Flask
from hypothesis import given, settings
from hypothesis import strategies as st

from comparing import bare, item, performance
from replies import COUNTS, exception, item51, report51, row
from sheets import rows_in
from support import SHARED, Response, as_bytes, needs_shared
from sushi_bridge.cli import main
from sushi_bridge.formats.sheets.cells import SheetError
from sushi_bridge.formats.sheets.files import files_of
from sushi_bridge.formats.sheets.layouts import LAYOUTS
from sushi_bridge.formats.sheets.release4 import read_release_4
from sushi_bridge.formats.sheets.table import find_table
from sushi_bridge.intake.saved import read_saved, translate_saved
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import clean
from sushi_bridge.reports.catalogue import find_recipe
from sushi_bridge.reports.selection import scope_of_saved

CREATED = "2025-05-20T10:00:00Z"
NOW = datetime(2025, 6, 1, tzinfo=UTC)


@pytest.fixture
def convert(tmp_path, capsys):
    def run(reply, name, *more):
        (tmp_path / "in.json").write_bytes(as_bytes(reply))
        out = tmp_path / name
        status = main(["convert", str(tmp_path / "in.json"), "--report", "JR1", "-o", str(out), *more])
        return status, out.read_bytes() if out.exists() else None, capsys.readouterr().err

    return run


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.CSV", ","), ("a.xlsx", "")])
def test_the_ending_chooses_the_format(convert, name, separator):
    status, content, said = convert(report51(item51(), item51(Title="Zeta", Item_ID={}), Institution_Name="Lake"), name)
    rows = ["|".join(each).rstrip("|") for each in rows_in(content, separator)]
    assert (status, said) == (0, "")
    assert rows[:2] + rows[3:5] + rows[7:] == [
        "Journal Report 1 (R4)|Number of Successful Full-Text Article Requests by Month and Journal",
        "Lake",
        "Period covered by Report:",
        "2025-01-01 to 2025-03-31",
        "Journal|Publisher|Platform|Journal DOI|Proprietary Identifier|Print ISSN|Online ISSN|Reporting Period Total|"
        "Reporting Period HTML|Reporting Period PDF|Jan-2025|Feb-2025|Mar-2025",
        "Total for all journals|||||||30|||6|10|14",
        "Acta|Press|Site|||1234-567X||15|||3|5|7",
        "Zeta|Press|Site|||||15|||3|5|7",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.pdf"], "cannot write PDF"),
        (["a.xls"], "cannot write XLS"),
        (["a.xlsx", "--format", "xml"], "under this ending"),
        (["a.tsv", "--report", "TR1"], "but not TR1"),
        (["a.tsv", "--release", "3"], "Release 4 only"),
        (["a.txt", "--format", "coral", "--report", "JR5"], "CORAL's upload takes"),
    ],
)
def test_what_cannot_be_written_is_refused(convert, arguments, cause):
    status, content, said = convert(report51(item51(row(YOP="2020"))), *arguments)
    assert (status, content) == (2, None) and cause in said


def test_an_error_writes_no_spreadsheet(convert):
    assert convert(exception(2020), "a.xlsx")[:2] == (1, None)


def test_a_sheet_covers_the_longest_run_of_known_months_and_says_so(convert):
    counts = {"2025-01": 1, "2025-02": "many", "2025-03": 3, "2025-04": 4}
    reply = report51(item51(row(counts)), item51(Title="Zeta", Item_ID={}), filters={"End_Date": "2025-04-30"})
    status, content, said = convert(reply, "a.tsv")
    rows = rows_in(content)
    assert (status, rows[4], rows[9][7:]) == (0, ["2025-03-01 to 2025-04-30"], ["7", "", "", "3", "4"])
    assert "leaves out 2025-01 to 2025-02" in said and rows[0][2].startswith("Warning 3040")


def test_no_sheet_is_written_where_every_month_has_an_unknown_count(convert):
    items = [item51(row(dict.fromkeys(COUNTS, "?") | {month: 1}), Title=month) for month in COUNTS]
    status, content, said = convert(report51(*items), "a.tsv")
    assert (status, content) == (2, None) and "would show those as 0" in said


def test_cells_cannot_run_as_formulas_and_numbers_stay_text(convert):
    ids = {"ISBN": "9780300944266", "Print_ISSN": "01234567"}
    reply = report51(
        item51(row(Data_Type="Book"), Title="=1+1", Publisher="@x", Platform="#N/A", Item_ID=ids),
        Institution_Name="=A1",
    )
    rows = rows_in(convert(reply, "a.csv", "--report", "BR2")[1], ",")
    assert [rows[1][0], *rows[9][:2], *rows[9][5:7]] == ["'=A1", "'=1+1", "'@x", "978-0300944266", "0123-4567"]
    sheet = openpyxl.load_workbook(io.BytesIO(convert(reply, "a.xlsx", "--report", "BR2")[1])).active
    cells = [sheet[name] for name in ("A2", "A10", "B10", "C10", "F10", "G10")]
    assert [cell.value for cell in cells] == ["=A1", "=1+1", "@x", "#N/A", *ids.values()]
    assert {cell.data_type for cell in cells} == {"s"} and sheet["H10"].value == 15


def test_corals_layout_keeps_every_month_and_every_title(convert):
    reply = report51(item51(Title="Total Quality", Publisher=""), item51(Title='A "B"', Item_ID={}))
    content = convert(reply, "a.txt", "--format", "coral")[1]
    headings, *rows = (each.split("\t") for each in content.decode("utf-8-sig").splitlines())
    assert content.startswith(b"\xef\xbb\xbfJournal\tPublisher\tPlatform\tDOI\t")
    assert headings[11:] == ["Jan-2025", "Feb-2025", "Mar-2025"]
    assert [each[:3] + each[11:] for each in rows] == [
        ['A "B"', "Press", "Site", "3", "5", "7"],
        [" Total Quality", "Site", "Site", "3", "5", "7"],
    ]


def test_jr5_has_a_column_for_each_year_of_two_decades(convert):
    years = {"9999": 1, "2024": 2, "2010": 3, "2009": 4, "1950": 5, "0001": 6}
    reply = report51(item51(*(row({"2025-01": count, "2025-03": count}, YOP=year) for year, count in years.items())))
    headings, totals, own = rows_in(convert(reply, "a.tsv", "--report", "JR5")[1])[7:]
    assert headings[7:10] == ["Articles in Press", "YOP 2025", "YOP 2024"] and totals[7:] == own[7:]
    assert {heading: count for heading, count in zip(headings[7:], own[7:], strict=True) if count != "0"} == {
        "Articles in Press": "2",
        "YOP 2024": "4",
        "YOP 2010": "6",
        "YOP Pre-2010": "18",
        "YOP unknown": "12",
    }


METRICS = [
    "Total_Item_Requests",
    "Unique_Title_Requests",
    "Total_Item_Investigations",
    "Limit_Exceeded",
    "No_License",
    "Searches_Regular",
    "Searches_Federated",
    "Searches_Platform",
]
NAMES = (
    st.text(st.sampled_from('aÉ1 ,;"=+-@#<&'), min_size=1, max_size=6)
    .map(clean)
    .filter(lambda name: name and not name.startswith(('="', "#")))
)
USAGE = st.fixed_dictionaries(
    {metric: st.fixed_dictionaries(dict.fromkeys(COUNTS, st.integers(0, 2000))) for metric in METRICS}
)


def answer_of(report, usage_by_name):
    request = ReportRequest(report, "4", "2025-01", "2025-03")
    recipe = find_recipe(request, (), 2024)
    data_type = {"BR": "Book", "MR": "Sound"}.get(report[:2], "Journal")
    rows = {
        name: row(Data_Type=data_type, Access_Type="Open", YOP="2020") | {"Performance": usage}
        for name, usage in usage_by_name.items()
    }
    items = [item51(own, Title=name, Platform=name, Item_ID={}) for name, own in rows.items()]
    reply = read_saved(io.BytesIO(as_bytes(report51(*items, Report_ID=recipe.source, Created=CREATED))))
    return translate_saved(request, recipe, reply, scope_of_saved(reply, {}), NOW.date())


def by_pycounter(content, form):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"a.{form}").write_bytes(content)
        return [(each.title or each.platform, list(each)) for each in pycounter.parse(str(path))]


@pytest.mark.parametrize("report", LAYOUTS)
@settings(max_examples=12)
@given(st.dictionaries(NAMES, USAGE, min_size=1, max_size=3), st.sampled_from(["tsv", "csv", "xlsx"]))
def test_what_is_written_is_read_back_with_the_same_counts(report, usage_by_name, form):
    answer = answer_of(report, usage_by_name)
    if not answer.report:
        return
    expected = Response(b"".join(files_of(answer, "xml", NOW)[0].chunks))
    (written,) = files_of(answer, form, NOW)
    content = b"".join(written.chunks)
    result = read_release_4(find_table(io.BytesIO(content)))
    found = Counter()
    for each in result.received:
        for slot, count in zip(each.slots, each.counts, strict=True):
            found[each.name, str(slot.first), slot.metric] += count
    assert (result.echo.report, result.echo.months()) == (report, answer.request.months())
    if report == "JR5":
        assert {name: count for (name, _, _), count in found.items()} == expected.total_by(0)
        return
    assert found == expected.cells
    theirs, ours = Counter(), Counter()
    for name, counts in by_pycounter(content, form):
        theirs.update({(name.removeprefix("'"), str(day)[:7]): count for day, _, count in counts})
    for (name, month, _), count in expected.cells.items():
        ours[name, month] += count
    assert theirs == ours


def read_sample(name):
    with (SHARED / "samples/r4" / name).open("rb") as file:
        return read_release_4(find_table(file))


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "C4BR1.tsv",
        "C4BR2.tsv",
        "C4BR3.csv",
        "C4DB1.tsv",
        "C4DB2.tsv",
        "C4JR1.csv",
        "C4JR1GOA.csv",
        "JR1.xlsx",
        "PR1.tsv",
    ],
)
def test_pycounters_samples_are_read_as_pycounter_reads_them(name):
    theirs, ours = pycounter.parse(str(SHARED / "samples/r4" / name)), read_sample(name)
    assert (ours.echo.report, ours.echo.first_day) == (theirs.report_type, theirs.period[0])
    assert [list(each.counts) for each in ours.received] == [[count for *_, count in each] for each in theirs]


@needs_shared
@pytest.mark.parametrize(("name", "cause"), [("C4JR1_bad.csv", "row 11, column H"), ("C4JR2.csv", "row 10, column V")])
def test_pycounters_malformed_samples_are_refused_with_their_place(name, cause):
    with pytest.raises(SheetError, match=cause):
        read_sample(name)


def fetch(url, out, *more):
    dates = ["--begin", "2025-01", "--end", "2025-03"]
    return main(["fetch", url, "--report", "jr1", *dates, "--customer-id", "c", "-o", str(out), *more])


def service(serve, *items, said=""):
    app = Flask(__name__)
    app.post("/")(lambda: b"<ReportResponse>%b%b</ReportResponse>" % (said.encode(), bare(*items)))
    return serve(app)


@pytest.mark.parametrize(("name", "more"), [("a.xlsx", []), ("a.tsv", ["--format", "counter-tsv"])])
def test_fetch_writes_the_standard_layout(gateway, provider, tmp_path, name, more):
    provider.reply(report51(item51(row({"2025-01": 3, "2025-02": 5})), exceptions=[exception(3031)]))
    assert fetch(gateway.url, tmp_path / name, *more) == 0
    rows = rows_in((tmp_path / name).read_bytes())
    assert (rows[4][0], rows[9][7:]) == ("2025-01-01 to 2025-02-28", ["8", "", "", "3", "5"])


def test_fetch_keeps_a_vendors_html_and_pdf_and_fills_in_its_zeros(serve, tmp_path):
    full = "".join(performance(month, ft_total=3, ft_html=1, ft_pdf=2) for month in COUNTS)
    assert fetch(service(serve, item("Full", {}, full), item("Sparse", {"2025-02": 4})), tmp_path / "a.csv") == 0
    assert [each[7:] for each in rows_in((tmp_path / "a.csv").read_bytes(), ",")[8:]] == [
        ["13", "3", "6", "3", "7", "3"],
        ["9", "3", "6", "3", "3", "3"],
        ["4", "0", "0", "0", "4", "0"],
    ]


def test_fetch_writes_no_zero_that_the_service_itself_doubts(serve, tmp_path):
    said = "<Exception><Number>3031</Number><Severity>Warning</Severity></Exception>"
    assert fetch(service(serve, item("Acta", COUNTS | {"2025-03": 0}), said=said), tmp_path / "a.csv") == 0
    assert rows_in((tmp_path / "a.csv").read_bytes(), ",")[9][10:] == ["3", "5"]


@pytest.mark.parametrize("order", [list, reversed])
def test_fetch_counts_a_period_within_a_longer_one_once(serve, tmp_path, order):
    periods = [performance(first, 'PubYr="2025"', end="2025-03", ft_total=5) for first in ("2025-01", "2025-02")]
    url = service(serve, item("Acta", {}, "".join(order(periods))))
    assert fetch(url, tmp_path / "a.csv", "--report", "JR5") == 0
    headings, _, acta = rows_in((tmp_path / "a.csv").read_bytes(), ",")[7:]
    assert acta[headings.index("YOP 2025")] == "5"


def test_fetch_does_not_spread_a_quarters_count_over_zeros(serve, tmp_path, capsys):
    quarter = item("Quarter", {}, performance("2025-01", end="2025-03", ft_total=15))
    assert fetch(service(serve, item("Acta", COUNTS), quarter), tmp_path / "a.csv") == 2
    assert "would show those as 0" in capsys.readouterr().err
