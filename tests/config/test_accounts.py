"""The sheet of accounts, however people save it."""

import csv
import io
import zipfile
from datetime import date

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sushi_bridge import config
from sushi_bridge.config import Account, ConfigError
from sushi_bridge.config.sheet import add_accounts

HEADINGS = ["provider", "incoming_id", "customer_id", "requestor_id", "api_key", "platform"]
ROWS = [["acme", "007", "00123", "r-1", 'k,;"ey', ""], ["big-press", "", "Ünï 2", "", "", "site"]]
ACCOUNTS = {
    "acme": {"007": Account("00123", "r-1", 'k,;"ey')},
    "big-press": {"Ünï 2": Account("Ünï 2", platform="site")},
}


def read(content):
    accounts = {"acme": {}, "big-press": {}}
    add_accounts(accounts, content, "sheet")
    return accounts


def as_csv(rows, encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue().encode(encoding)


def as_xlsx(rows, change=lambda book: None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(out)
    return out.getvalue()


@st.composite
def saved_rows(draw):
    spell = draw(
        st.sampled_from([str, str.upper, lambda t: t.replace("_", " ").title(), lambda t: f" {t.replace('_', '')} "])
    )
    order = draw(st.permutations(range(7)))
    table = [
        [*map(spell, HEADINGS), "Notes"],
        *([row[0].upper(), f"{row[1]} ", *row[2:], "two\nlines"] for row in ROWS),
    ]
    rows = draw(st.sampled_from([[], [["Accounts, 2025; all members"]], [["sep=;"], []], [[""] * 7]]))
    for row in table:
        rows = [*rows, [row[place] for place in order], *draw(st.sampled_from([[], [[]], [[""] * 7]]))]
    return rows


@given(
    saved_rows(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_csv_file_however_it_is_saved(rows, separator, encoding, ending, quoting):
    assert read(as_csv(rows, encoding, delimiter=separator, lineterminator=ending, quoting=quoting)) == ACCOUNTS


def test_a_workbook_keeps_the_zeros_that_it_shows():
    def change(book):
        book.active["C3"], book.active["C3"].number_format = 123, "00000"
        book.create_sheet("Read me", 0).append(["Ask the office"])
        old = book.create_sheet("Last year")
        old.append(HEADINGS), old.append(["acme", "007", "gone"])
        old.sheet_state = "hidden"

    assert read(as_xlsx([["Our accounts"], HEADINGS, *ROWS], change)) == ACCOUNTS


def test_another_encoding_matters_only_where_it_is_read():
    content = as_csv([["Library", "Provider", "Customer ID"], ["Genève", "acme", '="007"']], "cp1252")
    assert read(content)["acme"] == {"007": Account("007")}


def test_headings_with_a_prefix_are_read_and_other_columns_ignored():
    content = b"Provider,SUSHI Customer ID,SUSHI API key,Platform name,Requestor Email\nacme,1,k,Acme Online,a@b"
    assert read(content)["acme"] == {"1": Account("1", api_key="k")}


def test_a_damaged_workbook_is_read_or_refused():
    whole, refused = as_xlsx([HEADINGS, *ROWS]), 0
    for place in range(2, len(whole), 61):
        try:
            assert read(whole[:place] + bytes([whole[place] ^ 85]) + whole[place + 1 :]) == ACCOUNTS
        except ConfigError:
            refused += 1
    assert refused > 20


def test_a_consortiums_2500_rows(tmp_path):
    rows = [[f"p{n % 50}", f"{n // 50:04}", f"c{n}", "", f"key{n}", ""] for n in range(2500)]
    (tmp_path / "a.xlsx").write_bytes(as_xlsx([HEADINGS, *rows]))
    providers = "".join(f'[providers.p{n}]\nurl = "https://p.example"\n' for n in range(50))
    (tmp_path / "c.toml").write_text(f'[server]\naccounts_file = "a.xlsx"\n{providers}')
    loaded = config.load(tmp_path / "c.toml")
    assert sum(map(len, loaded.accounts.values())) == 2500
    assert loaded.credentials("p49", "0001") == {"customer_id": "c99", "api_key": "key99"}


def bomb():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(130 * 2**20))
    return out.getvalue()


MISTAKES = {
    "empty": (b"", "row of headings"),
    "no headings": (as_csv(ROWS), "row of headings"),
    "only headings": (as_csv([HEADINGS]), "accounts below"),
    "misspelt heading": (
        b"provider,customer_id,api_kye\nacme,1,sesame",
        "column C: unknown heading; did you mean api_key?",
    ),
    "heading twice": (b"provider,customer_id,Customer ID\nacme,1,2", "column C: expected only one"),
    "unknown provider": (
        as_csv([HEADINGS, [], ["sesame", "", "1"]]),
        "row 3, column A (provider): expected one of acme",
    ),
    "no customer": (as_csv([HEADINGS, ["acme", "1", "", "sesame"]]), "row 2, column C (customer_id)"),
    "twice": (
        as_csv([HEADINGS, ROWS[0], ["acme", "007", "sesame"]]),
        "row 3, column B (incoming_id): expected each ID once",
    ),
    "shifted": (b"provider,customer_id,api_key\nacme,1,ses,ame", "row 2, column D: expected no more cells"),
    "open quote": (b'provider,customer_id,notes\nacme,1,"sesame\nacme,2,', "row 2: a quotation mark"),
    "rounded": (b"provider;customer_id\nacme;1,23457E+11", "row 2, column B (customer_id): expected text, but"),
    "encoding": (as_csv([HEADINGS, *ROWS], "cp1252"), "row 3, column C (customer_id): expected text in UTF-8"),
    "invisible": (as_csv([HEADINGS, ["acme", "", "1", "", "sesame\u200b"]]), "column E (api_key): expected one line"),
    "date": (as_xlsx([HEADINGS, ["acme", date(2025, 1, 2), "1"]]), 'sheet "Sheet", row 2, column B (incoming_id)'),
    "long number": (as_xlsx([HEADINGS, ["acme", "", 12345678901234567]]), "rounded number"),
    "formula": (as_xlsx([HEADINGS, ["acme", "", "1", "", "=A1"]]), "column E (api_key): expected a value"),
    "error": (as_xlsx([HEADINGS, ["acme", "", "1", "", "#N/A"]]), "holds an error"),
    "cut workbook": (as_xlsx([HEADINGS])[:900], "damaged"),
    "bomb": (bomb, "once unpacked"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_by_row_and_column(name):
    content, message = MISTAKES[name]
    with pytest.raises(ConfigError) as error:
        read(content() if callable(content) else content)
    assert message in str(error.value) and "sesame" not in str(error.value)
