"""Reading a service's report. Repeated items are read from their bytes, which must give what the XML parser gives."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from comparing import bare, item, performance
from sushi_bridge.formats.sushi import results
from sushi_bridge.formats.sushi.parsing import Unreadable
from sushi_bridge.formats.sushi.results import read_result

TEXTS = ["Acta", " É ", "", "A &amp; B", "a&#58;b&#x41;", "a\nb", "a\tb", "a&#9;b", "a>b", "<![CDATA[<x>]]>", "\xa0a"]
BAD_TEXTS = ["A & B", "&nbsp;", "&#0;", "&#xD800;", "&amp", "a\x01", "a]]>b", "<b>"]
COUNTS = ["0", "7", "300", "007", "+3", " 4 ", "٣"]
MORE = [
    performance(month, year, category, ft_total=1, ft_pdf=2)
    for month, year, category in [
        ("2025-02", "", "Requests"),
        ("2025-03", "", "Requests"),
        ("2025-03", "", "Sessions"),
        ("2025-03", 'PubYr="2020"', "Requests"),
    ]
]
BETWEEN = ["", "", "\n", f"<!-- {item('Hidden')} -->", "</Customer><Customer><ID>d</ID>", "<Exception/>"]


def vendors_item(name="Acta", publisher="<ItemPublisher>P</ItemPublisher>", counts=("1", "2"), ids=("1",), more=""):
    identifiers = "".join(f"<ItemIdentifier><Type>DOI</Type><Value>{each}</Value></ItemIdentifier>" for each in ids)
    cells = "".join(performance(f"2025-0{month}", ft_total=count) for month, count in enumerate(counts, 1))
    names = f"<ItemPlatform>Site</ItemPlatform>{publisher}<ItemName>{name}</ItemName>"
    return f"<ReportItems>{identifiers}{names}<ItemDataType>Journal</ItemDataType>{cells}{more}</ReportItems>"


def with_prefix(body):
    return re.sub(rb"<(/?)(?=[A-Z])", rb"<\1c:", body).replace(b"xmlns=", b"xmlns:c=")


def indented(body):
    return re.sub(rb"(</[\w:]+>)(?=<)", rb"\1\r\n  ", body)


def outcome(chunks):
    try:
        return read_result(chunks, bare=True)
    except Unreadable as error:
        return re.sub(r", column \d+", "", str(error))


def by_the_parser_alone(body):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(results.RepeatedItems, "read", lambda *_: None)
        return outcome(body)


items = st.builds(
    vendors_item,
    st.sampled_from(TEXTS),
    st.sampled_from(["", "<ItemPublisher/>", "<ItemPublisher>P &lt; Q</ItemPublisher>"]),
    st.lists(st.sampled_from(COUNTS), min_size=1, max_size=2),
    st.lists(st.sampled_from(TEXTS), max_size=7),
    st.lists(st.sampled_from(MORE), max_size=3).map("".join),
)
bad_items = st.builds(vendors_item, st.sampled_from(BAD_TEXTS)) | st.builds(
    vendors_item, counts=st.tuples(st.just("1"), st.sampled_from(["", "-1", "1_0", "9" * 17, "1</Count><Count>2"]))
)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(items, st.sampled_from(BETWEEN)), max_size=8),
    st.none() | bad_items,
    st.lists(st.sampled_from([with_prefix, indented]), unique=True),
    st.integers(50, 3000),
)
def test_any_report_is_read_as_the_parser_reads_it(listed, bad, styles, size):
    known = [vendors_item(), *(vendors_item(more="".join(order)) for order in (MORE[1:], MORE[:0:-1]))]
    body = bare(*known, *list(map("".join, listed)) * 2, vendors_item(), bad or "")
    for style in styles:
        body = style(body)
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    assert outcome(chunks) == by_the_parser_alone(body)


def by_a_whole_tree(body):
    """What lxml finds by name in the whole document, with none of the product's code."""

    def words(parent, path):
        return " ".join((parent.findtext("/".join(f"{{*}}{name}" for name in path.split("/"))) or "").split())

    found = []
    parser = etree.XMLParser(remove_comments=True, remove_pis=True)
    for each in etree.fromstring(body, parser).iter("{*}ReportItems"):
        counts = Counter()
        for instance in each.iter("{*}Instance"):
            around = instance.getparent()
            metric = words(instance, "MetricType") + " (sessions)" * (words(around, "Category") == "Sessions")
            counts[words(around, "Period/Begin")[:7], metric, around.get("PubYr", "")] += int(words(instance, "Count"))
        names = [words(each, name) for name in ("ItemName", "ItemPublisher", "ItemPlatform")]
        ids = [words(identifier, "Value") for identifier in each.iter("{*}ItemIdentifier")]
        found.append((words(each.getparent(), "ID"), names, ids, dict(counts)))
    return found


def as_plain_values(received):
    names = [" ".join(name.split()) for name in (received.name, received.publisher, received.platform)]
    slots = [(str(slot.first), slot.metric, slot.year) for slot in received.slots]
    ids = [" ".join(value.split()) for _, value in received.identifiers]
    return received.owner.id, names, ids, dict(zip(slots, received.counts, strict=True))


# Each is a pattern, and another way to write what it finds.
REWRITES = [
    (r"<Count>([0-9]+)<", r"<Count><![CDATA[\1]]><"),
    (r"<Count>(\d)", r"<Count>\1<!-- 9 -->"),
    (r"<Count>1<", r"<Count>&#49;<"),
    (r"<Count>", r'<Count unit="Count>">'),
    (r"</Count>", r"</Count >"),
    (r"<Instance>", r"<?note <Count>9</Count> ?><Instance>"),
    (r"<Instance>", r"<?note <ItemPerformance ?><Instance>"),
    (r"</Instance>", r"</Instance><Note>Count></Note>"),
    (r"<ReportItems>", r'<ReportItems xmlns="urn:other" id="1">'),
    (r"(<Begin>.*?</Begin>)(<End>.*?</End>)", r"\2\1"),
    (r"(<Period>.*?</Period>)(<Category>.*?</Category>)", r"\2\1"),
    (r"(<ItemPlatform>Site</ItemPlatform>)(.*)(</ReportItems>)", r"\2\1\3"),
]
rewritten_items = st.builds(
    lambda source, rewrite, times: re.sub(*rewrite, source, count=times),
    items,
    st.sampled_from(REWRITES),
    st.integers(0, 1),
)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(items | rewritten_items, st.sampled_from(BETWEEN)), min_size=1, max_size=6),
    st.lists(st.sampled_from([with_prefix, indented]), unique=True),
    st.sampled_from(["UTF-8", "UTF-8", "UTF-16", "ISO-8859-1", "windows-1252"]),
    st.integers(60, 3000),
)
def test_any_report_is_read_as_a_whole_tree_is(listed, styles, encoding, size):
    body = bare(*list(map("".join, listed)) * 3)
    for style in styles:
        body = style(body)
    body = f'<?xml version="1.0" encoding="{encoding}"?>{body.decode()}'.encode(encoding, "xmlcharrefreplace")
    result = read_result([body[start : start + size] for start in range(0, len(body), size)], bare=True)
    assert list(map(as_plain_values, result.received)) == by_a_whole_tree(body)


@pytest.mark.parametrize("style", [bytes, with_prefix, indented])
def test_the_parser_sees_only_the_first_items_of_a_uniform_report(style, monkeypatch):
    parsed, read_item = [], results.read_item
    monkeypatch.setattr(results, "read_item", lambda *given: parsed.append(1) or read_item(*given))
    result = read_result(style(bare(*(vendors_item(f"T &amp; {n}", counts=(n, 1)) for n in range(500)))), bare=True)
    assert (len(parsed), result.received[499].name, list(result.received[499].counts)) == (2, "T & 499", [499, 1])


def test_a_report_in_another_encoding_is_not_read_as_utf_8():
    tree = etree.fromstring(bare(*[vendors_item("Ã©")] * 4))
    received = read_result(etree.tostring(tree, encoding="ISO-8859-1"), bare=True).received
    assert {each.name for each in received} == {"Ã©"}


def test_an_entity_of_html_is_named_as_the_cause():
    body = indented(bare(vendors_item(), vendors_item("a&nbsp;b"), vendors_item()))
    line = body.count(b"\n", 0, body.index(b"&nbsp;")) + 1
    assert outcome(body).endswith(f"there is an entity that XML does not have at line {line}.")


def test_a_count_that_an_item_lists_twice_is_summed():
    twice = item(counts={"2025-01": 3}, more=performance("2025-01", ft_total=4))
    assert list(read_result(bare(twice), bare=True).received[0].counts) == [7]


@pytest.mark.parametrize(
    "rewrite",
    [
        (r"(<Category>\w*</Category>)(.*?)(</ItemPerformance>)", r"\2\1\3"),
        (r"(<Period>.*?</Period>)(.*?)(</ItemPerformance>)", r"\2\1\3"),
        (r"(<MetricType>\w*</MetricType>)(<Count>\d*</Count>)", r"\2\1"),
    ],
)
def test_a_count_that_comes_before_what_it_is_of_is_refused(rewrite):
    sessions = item(counts={}, more=performance("2025-01", category="Sessions", search_reg=4))
    assert outcome(bare(item(), item(), re.sub(*rewrite, sessions))).startswith("Line 1: expected a")


def test_markup_in_a_processing_instruction_starts_no_period():
    def with_instruction(month):
        listed = vendors_item(counts=(), more=performance(month, ft_total=1, ft_pdf=2))
        return listed.replace("</Instance><Instance>", "</Instance><?note <ItemPerformance ?><Instance>")

    body = bare(*map(with_instruction, ["2025-01", "2025-01", "2025-02", "2025-01"]))
    assert list(map(as_plain_values, read_result(body, bare=True).received)) == by_a_whole_tree(body)
