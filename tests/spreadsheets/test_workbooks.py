"""What openpyxl would get wrong by itself: entities, escapes, and parts that it reads whole."""

import io
import zipfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sheets import line, sheet, workbook
from sushi_bridge.formats.sheets.cells import SheetError, readings, write_workbook
from sushi_bridge.intake.saved import read_saved
from sushi_bridge.model import limits

SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
DOCTYPE = '<!DOCTYPE a [<!ENTITY e "text">]>'


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file


def with_cell(cell, shared="", strings_name=STRINGS):
    parts = parts_of(workbook([[1]]))
    parts[SHEET] = f'<worksheet xmlns="{MAIN}"><sheetData><row r="1">{cell}</row></sheetData></worksheet>'
    parts.pop(STRINGS, None)
    parts[strings_name] = f'<sst xmlns="{MAIN}"><si><t>{shared}</t></si></sst>'
    listed = f'<Override PartName="/{strings_name}" ContentType="{STRINGS_TYPE}"/><Override'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"<Override", listed.encode(), 1)
    return parts


def rows_of(file):
    return list(next(readings(file))[1])


@pytest.mark.parametrize("name", [SHEET, STRINGS, "xl/styles.xml", "[Content_Types].xml", "unused.bin"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp437", "shift_jis"])
def test_no_part_may_declare_entities(name, encoding):
    declared = encoding.replace("-be", "be")
    text = f'<?xml version="1.0" encoding="{declared}"?><!-- <a> -->{DOCTYPE}<a>&e;</a>'
    with pytest.raises(SheetError, match="without a DOCTYPE or XML entities"):
        rows_of(packed(with_cell("") | {name: text.encode(encoding)}))


def test_entities_cannot_hide_behind_a_long_comment():
    with pytest.raises(SheetError, match="within its first 64 KiB"):
        rows_of(packed(with_cell("") | {STRINGS: f"<!--{' ' * 2**17}-->{DOCTYPE}<a/>"}))


def test_pictures_empty_parts_and_text_about_doctypes_are_no_entities():
    parts = with_cell('<c t="s"><v>0</v></c>', f"<![CDATA[{DOCTYPE}]]>")
    assert rows_of(packed(parts | {"xl/media/a.png": b"\x89PNG\r\n\x1a\n" * 10**4, "empty": b""})) == [[DOCTYPE]]


def test_the_limits_hold_whatever_a_part_is_called(monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_TEXT_BYTES", 2**20)
    with pytest.raises(SheetError, match="at most 1 MiB of text"):
        rows_of(packed(with_cell("", "a" * 2**20, "xl/worksheets/strings.xml")))


def test_styles_that_would_fill_the_memory_are_refused():
    with pytest.raises(SheetError, match="at most 8 MiB of styles"):
        rows_of(packed(with_cell("") | {"xl/styles.xml": f"<styleSheet>{'<a/>' * 2**21}</styleSheet>"}))


@pytest.mark.parametrize(
    "cell", ['<c t="s"><v>0</v></c>', '<c t="inlineStr"><is><t>{}</t></is></c>', '<c t="str"><v>{}</v></c>']
)
@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        ("A_x000D_B_x000a_", "A\rB\n"),
        ("_x005F_x000D_", "_x000D_"),
        ("_x005f_x005F_x005F_x000D_", "_x005F_x000D_"),
        ("Box005F_ and _x00D_", "Box005F_ and _x00D_"),
        ("_xD83D__xDE00_ _xD83D_", "\U0001f600 \ufffd"),
    ],
)
def test_escapes_are_read_as_excel_means_them(cell, stored, meant):
    assert rows_of(packed(with_cell(cell.format(stored), stored))) == [[meant]]


def test_a_line_break_of_excel_does_not_reach_a_title():
    reply = read_saved(io.BytesIO(workbook(sheet(line("Acta_x000D_\nBotanica_x000D_")))))
    assert [item.name for item, _ in reply.entries] == ["Acta Botanica"]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(["_", "x000D", "x005F", "_x0041_", "="]), min_size=1).map("".join)))
@example(["_x000D_", "_x005F_x000D_", "_x0041_x0042_"])
def test_a_title_that_looks_like_an_escape_survives_a_round_trip(titles):
    rows = [["Title"], *([title] for title in titles)]
    assert rows_of(io.BytesIO(b"".join(write_workbook(rows, "JR1", [])))) == rows
