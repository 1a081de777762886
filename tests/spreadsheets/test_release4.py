"""Release 4 spreadsheets as people rearrange them: each gives the clean file's counts or an error with its cause."""

import io

import pytest

from sheets import separated
from sushi_bridge.formats.sheets.cells import SheetError
from sushi_bridge.formats.sheets.release4 import read_release_4
from sushi_bridge.formats.sheets.table import find_table

COUNTS = ["Reporting Period Total", "Jan-2025", "Feb-2025"]
TABLES = {
    "Journal Report 1": [
        ["Journal", "Publisher", "Platform", "Print ISSN", *COUNTS],
        ["Total for all journals", "Press", "Site", "", 8, 3, 5],
        ["Acta", "Press", "Site", "0234-567X", 8, 3, 5],
    ],
    "Book Report 2": [
        ["", "Publisher", "Platform", "ISBN", *COUNTS],
        ["Total\xa0for\xa0all\xa0titles", "Press", "Site", "", 8, 3, 5],
        ["Acta", "Press", "Site", "", 8, 3, 5],
    ],
    "Database Report 1": [
        ["Database", "Publisher", "Platform", "User Activity", *COUNTS],
        ["Acta", "Press", "Site", "Regular Searches", 8, 3, 5],
    ],
    "Platform Report 1": [
        ["Platform", "Publisher", "User Activity", *COUNTS],
        ["Acta", "Press", "Regular Searches", 8, 3, 5],
    ],
}


def read(title, columns):
    """`columns` are the places of those that the file keeps, in its order."""
    rows = [[f"{title} (R4)", "Its description"], ["Lakeside College"], *TABLES[title]]
    padded = [row + [""] * 7 for row in rows]
    return read_release_4(find_table(io.BytesIO(separated([[row[each] for each in columns] for row in padded]))))


@pytest.mark.parametrize("title", TABLES)
def test_columns_are_found_in_any_order_and_the_total_row_is_no_item(title):
    width = len(TABLES[title][0])
    clean = read(title, range(width))
    assert [(each.name, list(each.counts)) for each in clean.received] == [("Acta", [3, 5])]
    assert read(title, [1, 0, *range(2, width)]) == clean
    assert read(title, [2, 1, 0, *range(3, width)]) == clean


def test_searches_without_their_category_are_not_taken_for_requests():
    with pytest.raises(SheetError, match='row 3: DB1 needs a column with the heading "User Activity"'):
        read("Database Report 1", [0, 1, 2, 4, 5, 6])


def test_a_platform_is_not_taken_for_the_name_of_a_journal():
    with pytest.raises(SheetError, match="row 3: JR1 needs a column with the names of its items"):
        read_release_4(find_table(io.BytesIO(b"Journal Report 1\n\nPlatform,Publisher,Jan-2025\nSite,Press,3\n")))
