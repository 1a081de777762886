"""Seeded and quick by default. `--hypothesis-profile long` draws many more cases."""

import json
from collections import Counter
from copy import deepcopy
from datetime import UTC, date, datetime

from hypothesis import given
from hypothesis import strategies as st

from replies import exception, item5, item51, report5, report51, row
from support import REPORTS, Response, as_bytes, soap, translated
from sushi_bridge.formats.sushi.parsing import Unreadable
from sushi_bridge.formats.sushi.requests import read_call
from sushi_bridge.formats.sushi.responses import write_response
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Notice
from sushi_bridge.model.usage import Answer

MONTHS = ["2025-01", "2025-02", "2025-03"]
BOOKS = ("Book", "Reference_Work")
DENIALS = {"Limit_Exceeded": ["turnaway"], "No_License": ["no_license"]}
REQUESTS = {"Total_Item_Requests": ["ft_total"]}
VIEWS = {"Total_Item_Investigations": ["result_click", "record_view"]}
FEDERATED = dict.fromkeys(("Searches_Automated", "Searches_Federated"), ("search_fed",))

# The rules again, written apart from the recipes.
ORACLE = {
    "JR1": (lambda r: r["Data_Type"] == "Journal", REQUESTS),
    "JR1GOA": (lambda r: r["Data_Type"] == "Journal" and r["Access_Type"] in ("Open", "OA_Gold"), REQUESTS),
    "JR2": (lambda r: r["Data_Type"] == "Journal", DENIALS),
    "JR5": (lambda r: r["Data_Type"] == "Journal", REQUESTS),
    "BR1": (lambda r: r["Data_Type"] in BOOKS, {"Unique_Title_Requests": ["ft_total"]}),
    "BR2": (lambda r: r["Data_Type"] in BOOKS and r["Section_Type"] != "Book", REQUESTS),
    "BR3": (lambda r: r["Data_Type"] in BOOKS, DENIALS),
    "DB1": (lambda r: True, {"Searches_Regular": ["search_reg"]} | FEDERATED | VIEWS),
    "DB2": (lambda r: True, DENIALS),
    "PR1": (lambda r: True, {"Searches_Platform": ["search_reg"]} | VIEWS),
}

any_text = st.text(st.characters() | st.sampled_from('<>&"%:\t\n\x00\ud800'), max_size=8)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 0) | st.sampled_from([0.5, "", "x", "Journal", "2025-02"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "Count", "body"]), inner),
    max_leaves=3,
)


@st.composite
def generated_reports(draw):
    report = draw(st.sampled_from(REPORTS))
    attributes = st.fixed_dictionaries(
        {
            "Data_Type": st.sampled_from(["Journal", "Journal", *BOOKS, "Patent"]),
            "Section_Type": st.sampled_from(["Chapter", "Section", "Book", None]),
            "YOP": st.sampled_from(["0001", "2020", "9999"]),
            "Access_Type": st.sampled_from(["Controlled", "Open", "OA_Gold"]),
            "Access_Method": st.sampled_from(["Regular", "Regular", "TDM"]),
        }
    )
    titles = st.sampled_from(draw(st.lists(any_text, min_size=1, max_size=3)))
    metrics = st.sampled_from([*ORACLE[report][1], "Unique_Item_Requests"])
    counts = st.dictionaries(st.sampled_from([*MONTHS, "2025-04"]), st.integers(0, 10**12))
    rows = draw(st.lists(st.tuples(titles, attributes, metrics, counts), max_size=12))
    return report, rows


@given(generated_reports(), st.booleans())
def test_any_report_is_valid_and_sums_to_the_rows_selected(generated, release_5):
    report, rows = generated
    takes, targets = ORACLE[report]
    expected = Counter()
    for _, attributes, metric, counts in rows:
        if attributes["Access_Method"] == "Regular" and takes(attributes):
            for target in targets.get(metric, []):
                expected.update({(month, target): counts.get(month, 0) for month in MONTHS})

    source = {"DB": "DR", "PR": "PR"}.get(report[:2], "TR")
    if release_5:
        reply = report5(*(item5(c, m, Title=t, Publisher=t, **a) for t, a, m, c in rows), Report_ID=source)
    else:
        reply = report51(*(item51(row(c, m, **a), Title=t, Platform=t) for t, a, m, c in rows), Report_ID=source)
    found = Counter()
    for (_, month, metric), count in translated(reply, report).cells.items():
        found[month, metric] += count
    assert +found == +expected


# Each count is its own power of ten, so a sum shows which counts went into it. May is not ready.
SENT = {"2025-01": (1, 10), "2025-02": (100, 1000), "2025-03": (10_000, 100_000)}
FIRST, SECOND = ({month: counts[i] for month, counts in SENT.items()} for i in (0, 1))
DATES = {"End_Date": "2025-05-31"}
ORIGINALS = [
    report5(item5(FIRST), item5(SECOND, Title="B"), filters=DATES, exceptions=[exception(7)]),
    report51(item51(row(FIRST)), item51(row(SECOND), Title="B"), filters=DATES, exceptions=[exception(7)]),
]


def places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def reshaped(draw):
    holder = [deepcopy(draw(st.sampled_from(ORIGINALS)))]
    for _ in range(draw(st.integers(1, 3))):
        parent, key = draw(st.sampled_from(list(places(holder))))
        change = draw(st.sampled_from(["replace", "list", "string", "remove", "rename"]))
        if change in ("remove", "rename") and parent is not holder:
            value = parent.pop(key)
            if change == "rename" and isinstance(parent, dict):
                parent[draw(st.sampled_from([key.lower(), key.upper(), key[:-1]]))] = value
        else:
            parent[key] = {"list": [parent[key]], "string": json.dumps(parent[key])}.get(change, draw(json_values))
    return holder[0]


@given(reshaped())
def test_no_reshaped_reply_gives_an_invented_count_or_a_zero_for_an_unknown_month(reply):
    response = translated(reply, end="2025-05")
    assert response.error != 3030
    assert "2025-05" not in response.by_month
    for month, total in response.by_month.items():
        first, second = SENT.get(month, (0, 0))
        assert total in (0, first, second, first + second)


@given(st.sampled_from(ORIGINALS), st.data())
def test_a_cut_reply_is_1000(reply, data):
    body = as_bytes(reply)
    assert translated(body[: data.draw(st.integers(0, len(body) - 1))]).error == 1000


@given(
    used=st.sets(st.integers(1, 8)),
    held=st.none() | st.tuples(st.integers(1, 4), st.integers(4, 8)),
    today=st.dates(date(2025, 2, 1), date(2025, 10, 31)),
    code=st.sampled_from([None, 5, 3030, 3031, 3032]),
)
def test_a_zero_or_3030_needs_evidence(used, held, today, code):
    counts = {f"2025-0{number}": 1 for number in used}
    reply = report51(item51(row(counts)), filters={"End_Date": "2025-08"}, exceptions=[exception(code)] if code else [])
    window = held and MonthRange(Month(2025, held[0]), Month(2025, held[1]))
    response = translated(reply, end="2025-08", today=today, window=window)
    zeros = range(1, 9) if response.error == 3030 else [int(m[5:]) for m, n in response.by_month.items() if not n]
    used = {number for number in used if number < today.month}
    for number in zeros:
        before, after = any(each < number for each in used), any(each > number for each in used)
        assert number < today.month
        if not (before and after):
            assert held[0] <= number <= held[1] if held else (today - date(2025, number + 1, 1)).days >= 28
            assert (code != 3031 or after) and (code != 3032 or before)


@given(st.data())
def test_any_damaged_request_gets_a_valid_response_or_a_fault(data):
    body = soap(options='<s:Filter Name="a">b</s:Filter>')
    start = data.draw(st.integers(0, len(body)))
    insert = data.draw(st.binary(max_size=4) | any_text.map(lambda text: text.encode(errors="replace")))
    try:
        call = read_call(body[:start] + insert + body[start + data.draw(st.integers(0, 12)) :])
    except Unreadable as unreadable:
        assert str(unreadable)
        return
    answer = Answer(call.request, [Notice(1030)])
    assert Response(b"".join(write_response(answer, call.dialect, datetime.now(UTC)))).error == 1030
