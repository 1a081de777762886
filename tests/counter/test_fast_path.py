"""Whatever the typed structs read, they read as the code for untidy items does."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from replies import item5, item51, report5, report51, row
from sushi_bridge.formats.counter.mend import Names, mend
from sushi_bridge.formats.counter.reply import read_reply
from sushi_bridge.model.text import fold

counts = st.integers(0, 99) | st.from_regex(r"\A(-[1-9]|[+ ]?[0-9]{1,3})(\.[09]{1,20})?([eE]\+?[0-3])?\Z")
by_month = st.dictionaries(st.sampled_from(["2025-01", "2025-03", "2025-04"]), counts)
identifiers = st.lists(st.tuples(st.sampled_from(["DOI", "ISBN", "Online_ISBN", "URI"]), st.sampled_from(["", "1x "])))
spellings = st.sampled_from([str, str.lower, fold])


def respelled(value, spell):
    if isinstance(value, dict):
        return {spell(name): respelled(each, spell) for name, each in value.items()}
    if isinstance(value, list):
        return [respelled(each, spell) for each in value]
    return value


def meaning(entry):
    item, (only,) = entry
    used = {(fold(metric), month): n for metric, own in only.Performance.items() for month, n in own.items() if n}
    return item, only.Data_Type, only.Access_Method, used, len(getattr(only, "lost", ()))


@given(st.lists(by_month, min_size=1, max_size=2), identifiers, spellings, st.booleans())
@example([{"2025-01": "12.000"}], [], str, False)
@example([{"2025-01": "1.2E+3"}], [], str, True)
@example([{"2025-01": "0.99999999999999999999"}], [], str, False)
def test_both_paths_give_the_same_entries(series, ids, spell, is_release_5):
    if is_release_5:
        listed = [{"Type": kind, "Value": value} for kind, value in ids]
        report = report5(*(item5(each, Title=str(n), Item_ID=listed) for n, each in enumerate(series)))
    else:
        report = report51(*(item51(row(each), Title=str(n), Item_ID=dict(ids)) for n, each in enumerate(series)))
    report["Report_Items"] = respelled(report["Report_Items"], spell)

    read = read_reply(json.dumps(report).encode()).entries
    assert list(map(meaning, read)) == [meaning(mend(each, Names(""))) for each in report["Report_Items"]]
