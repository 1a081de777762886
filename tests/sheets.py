"""Small COUNTER spreadsheets, for January to March 2025 unless told otherwise, and ways to save them."""

import csv
import io

import openpyxl

MONTHS = ["Jan-2025", "Feb-2025", "Mar-2025"]
ITEM = ["Title", "Publisher", "Platform", "ISBN", "Print_ISSN"]
HEADINGS = [*ITEM, "Data_Type", "Access_Method", "Metric_Type", "Reporting_Period_Total", *MONTHS]
FIRST_ROW = 15  # of the body, counted from 0


def line(title="Acta", counts=(3, 5, 7), kind=("Journal", "Regular"), metric="Total_Item_Requests", isbn=""):
    return [title, "Press", "Site", isbn, "" if isbn else "0234-567X", *kind, metric, sum(counts), *counts]


def sheet(*lines, headings=HEADINGS, **labels):
    header = {
        "Report_Name": "Title Report",
        "Report_ID": "TR",
        "Release": "5.1",
        "Institution_Name": "Lakeside College",
        "Institution_ID": "ISNI:0000000000000001",
        "Metric_Types": "",
        "Report_Filters": "",
        "Report_Attributes": "Attributes_To_Show=Access_Method",
        "Exceptions": "",
        "Reporting_Period": "Begin_Date=2025-01-01; End_Date=2025-03-31",
        "Created": "2025-05-20T10:00:00Z",
        "Created_By": "Vendor",
        "Registry_Record": "",
    }
    return [*map(list, (header | labels).items()), [], list(headings), *(lines or [line()])]


def view(report_id, *lines, shown=(), **labels):
    """Its lines have the attributes in `shown`."""
    headings = [*ITEM, *shown, "Metric_Type", "Reporting_Period_Total", *MONTHS]
    return sheet(*lines, headings=headings, Report_ID=report_id, Report_Attributes="", **labels)


def separated(rows, separator="\t", encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue().encode(encoding)


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        own = book.create_sheet()
        for row in rows:
            own.append([None if cell == "" else cell for cell in row])
    book.save(out)
    return out.getvalue()


def rows_in(content, separator="\t"):
    if content.startswith(b"PK"):
        rows = openpyxl.load_workbook(io.BytesIO(content)).active.values
        return [["" if cell is None else str(cell) for cell in row] for row in rows]
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=separator))
