import json
import re
from copy import deepcopy
from functools import cache
from io import BytesIO

import pytest
import xmlschema
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from support import ROOT, SHARED, TODAY, needs_shared, soap
from sushi_bridge.check.files import validate_file
from sushi_bridge.check.json_stream import JsonStream
from sushi_bridge.cli import main
from sushi_bridge.mock.app import create_mock
from sushi_bridge.sushi.contract.validation import PART_BYTES, PROBLEMS, validate
from sushi_bridge.sushi.parsing import Unreadable

NISO = {"4": "niso-4.1/counter_sushi4_1.xsd", "3": "niso-3.0/counter_sushi3_0.xsd"}


def outline(element, path=""):
    """All that a schema demands of an element and of everything inside it."""

    def simple(kind):
        built_in = kind if "XMLSchema" in (kind.name or "") else kind.base_type
        return built_in.local_name, frozenset(kind.enumeration or ())

    path, kind = f"{path}/{element.name}", element.type
    yield path, element.occurs, element.nillable
    if kind.is_simple() or kind.has_simple_content():
        yield path, simple(kind if kind.is_simple() else kind.content)
    elif kind.local_name != "anyType":
        children = list(kind.content.iter_elements())
        yield path, tuple(child.name for child in children)
        for child in children:
            yield from outline(child, path)
    yield from ((path, name, each.use, simple(each.type)) for name, each in element.attributes.items() if name)


@needs_shared
@pytest.mark.parametrize("release", NISO)
@pytest.mark.parametrize("message", ["ReportRequest", "ReportResponse"])
def test_the_models_demand_exactly_what_nisos_schemas_do(release, message):
    own, niso = (
        set(outline(xmlschema.XMLSchema(path).elements[message]))
        for path in (ROOT / f"xsd/counter{release}/counter_sushi.xsd", SHARED / "standards" / NISO[release])
    )
    assert len(niso) > 25
    assert own == niso


@cache
def from_mock(what="JR1", customer="demo"):
    """A legacy report by its name, or a JSON one by its path."""
    client = create_mock(today=lambda: TODAY).test_client()
    if "/" in what:
        return client.get(f"/counter/{what}?customer_id={customer}&begin_date=2025-01&end_date=2025-02").data
    return client.post("/sushi", data=soap(what, end="2025-02-28", customer=customer)).data


def judged(content):
    outcome = validate_file(BytesIO(content), "file")
    return outcome.exit_status, [f"{each.rule}: {each.evidence}" for check in outcome.checks for each in check.findings]


@cache
def niso_4():
    return etree.XMLSchema(file=str(SHARED / "standards" / NISO["4"]))


CHANGES = {
    "remove": lambda element: element.getparent().remove(element),
    "repeat": lambda element: element.addnext(deepcopy(element)),
    "move": lambda element: element.getparent().insert(0, element),
    "empty": lambda element: element.clear(),
    "text": lambda element: setattr(element, "text", "-1"),
    "tail": lambda element: setattr(element, "tail", "words"),
    "namespace": lambda element: setattr(element, "tag", f"{{urn:other}}{etree.QName(element).localname}"),
    "attribute": lambda element: element.set("PubYrFrom", "1999"),
    "nil": lambda element: element.set("{http://www.w3.org/2001/XMLSchema-instance}nil", "true"),
    "type": lambda element: element.set("{http://www.w3.org/2001/XMLSchema-instance}type", "unknown"),
}


@needs_shared
@given(st.data(), st.sampled_from(list(CHANGES)), st.sampled_from([100, 2**16]))
def test_a_changed_message_gets_nisos_verdict(data, change, chunk):
    (root,) = etree.fromstring(from_mock("CR3", "consortium"))[0]
    tag = data.draw(st.sampled_from(sorted({each.tag for each in root.iterdescendants()})))
    CHANGES[change](data.draw(st.sampled_from(list(root.iterdescendants(tag)))))
    content = etree.tostring(root)
    problems = validate(content[at : at + chunk] for at in range(0, len(content), chunk)).problems
    assert (not problems) == niso_4().validate(etree.fromstring(content))


def test_a_problem_has_its_line_and_its_path():
    lines = from_mock().split(b"\n")
    at = [number for number, line in enumerate(lines) if line.startswith(b"<ReportItems>")][4]
    lines[at] = lines[at].replace(b"<Count>", b"<Count>-1", 1)
    status, (finding,) = judged(b"\n".join(lines))
    path = "/Envelope/Body/ReportResponse/Report/Report/Customer/ReportItems[5]/ItemPerformance/Instance/Count"
    assert status == 1 and finding.startswith(f"schema: line {at + 1}, {path}: value must be non negative")


def test_items_are_not_kept_and_problems_are_bounded():
    validated = validate([from_mock("JR1", "titles-200").replace(b"ft_pdf", b"pdf")])
    assert (len(validated.message.findall(".//{*}ReportItems")), len(validated.problems)) == (1, PROBLEMS)


def test_a_request_a_bare_report_and_an_old_namespace():
    assert judged(soap()) == (0, [])
    (report,) = etree.fromstring(from_mock()).find(".//{*}Report")
    assert judged(b'<Reports xmlns="http://www.niso.org/schemas/counter">%b</Reports>' % etree.tostring(report)) == (
        0,
        [],
    )
    old = from_mock().replace(b"sushi/counter", b"sushi").replace(b'/sushi"', b'/sushi/1_5"')
    assert judged(old) == (0, [])
    assert judged(old.replace(b"ft_pdf", b"pdf", 1))[1][0].startswith("reconstructed-schema: ")


@needs_shared
def test_counters_own_samples_conform():
    paths = sorted(SHARED.glob("samples/r5*/*.json"))
    assert len(paths) == 32
    assert {path: judged(path.read_bytes()) for path in paths} == dict.fromkeys(paths, (0, []))


@needs_shared
def test_replies_from_the_field_get_a_verdict():
    statuses = {path.stem: judged(path.read_bytes())[0] for path in SHARED.glob("provider-replies/*.json")}
    tidy = {"r51-reports_r51", "r5-dr-extra-ids", "r5-naked_error", "r5-naked_error_3000"}
    assert statuses == {name: int(name not in tidy) for name in statuses.keys() | tidy}


@pytest.mark.parametrize("what", ["JR1", "r51/reports/ir", "reports/tr_b3", "r51/reports", "reports/xx"])
def test_files_as_people_save_them(what):
    text = from_mock(what).decode()
    if "/" in what:
        text = json.dumps(
            dict(reversed(value.items())) if isinstance(value := json.loads(text), dict) else value, indent=2
        )
    assert judged(text.replace("\n", "\r\n").encode("utf-8-sig")) == (0, [])
    assert judged(text.replace("UTF-8", "UTF-16").encode("utf-16")) == (0, [])


@pytest.mark.parametrize("path", ["r51/reports/tr", "r51/reports/ir", "reports/tr"])
def test_a_wrong_item_is_found_even_before_the_header(path):
    report = json.loads(from_mock(path))
    last = report["Report_Items"][-1]
    last.get("Items", [last])[-1]["Publisher"] = None
    text = json.dumps(report, indent=1, sort_keys=True)
    late = json.dumps(dict(reversed(report.items())))
    (status, (finding,)), (_, (again,)) = judged(text.encode()), judged(late.encode())
    assert status == 1 and finding.endswith("].Publisher: Expected `str`, got `null`")
    assert finding.partition(",")[2] == again.partition(",")[2]
    assert text.splitlines()[int(finding.split()[2].rstrip(",")) - 1].strip() == "{"


@pytest.mark.parametrize(
    ("what", "customer", "finding"),
    [
        ("JR1", "empty-no-exception", "empty-no-exception: No items"),
        ("JR1", "empty-custom", "custom-exception: No items, and 77"),
        ("JR1", "fault", "soap-fault: "),
        ("JR1", "cut", "unreadable: The message is not well-formed XML"),
        ("reports/tr", "cut", "unreadable: The message is cut off"),
        ("reports/tr", "body-wrapper", "schema: line 1, $: expected Report_Header"),
    ],
)
def test_a_faulty_message(what, customer, finding):
    status, findings = judged(from_mock(what, customer))
    assert status == 1 and findings[0].startswith(finding)


def test_counts_outside_the_echoed_months():
    moved = from_mock().replace(b"<End>2025-02-28</End></UsageDateRange>", b"<End>2025-01-31</End></UsageDateRange>")
    assert judged(moved) == (1, ["other-months: Counts for 2025-02, in a report for 2025-01"])


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["Code", "Items", "Name", "Value", "x"]), inner),
    max_leaves=8,
)


class Trickle(BytesIO):
    def read(self, _):
        return super().read(5)


@given(st.lists(VALUES, min_size=1), st.sampled_from([None, 1]), st.data())
def test_the_stream_reads_what_json_reads_and_no_part_of_it(values, indent, data):
    def read(content):
        stream = JsonStream(Trickle(content))
        return [stream.value() for _ in stream.elements()]

    content = json.dumps(values, indent=indent).encode()
    assert read(content) == json.loads(content)
    with pytest.raises(Unreadable):
        read(content[: data.draw(st.integers(0, len(content) - 1))])


@given(st.sampled_from(["r51/reports/ir_m1", "r51/reports/pr", "reports/dr_d2", "reports/xx"]), VALUES, st.data())
def test_any_value_anywhere_gets_a_verdict_with_its_evidence(path, value, data):
    parent = document = json.loads(from_mock(path))
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not isinstance(parent[key], (dict, list)) or data.draw(st.booleans()):
            break
        parent = parent[key]
    parent[key] = value
    status, findings = judged(json.dumps(document).encode())
    assert status == bool(findings)


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 2, "It is empty"),
        (b"Title\tISSN", 2, "neither XML nor JSON"),
        (b"<html></html>", 1, "holds html where"),
        (b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', 1, "DOCTYPE"),
        (b'{"Code": NaN}', 1, "NaN is not a number"),
        (b'{"Code": "\xe9"}', 1, "not text in UTF-8"),
        (rb'{"Code": 1, "Data": {"a": "\ud800"}}', 1, "half of a surrogate pair"),
        pytest.param(b"[" * 100_000, 2, "nested too deeply", id="deep JSON"),
        pytest.param(b"<a>" * 100_000, 2, "nested too deeply", id="deep XML"),
        pytest.param(b"<a>" + b"<b/>" * (PART_BYTES // 3), 2, "over 8 MiB", id="large XML"),
        pytest.param(b'["' + b"a" * PART_BYTES * 3, 2, "over 8 MiB", id="large JSON"),
    ],
)
def test_the_command_on_bad_files(tmp_path, capsys, content, status, words):
    (tmp_path / "file").write_bytes(content)
    assert main(["validate", str(tmp_path / "file")]) == status
    assert words in capsys.readouterr().out


def test_the_command(tmp_path, capsys):
    (tmp_path / "jr1.xml").write_bytes(from_mock())
    assert main(["validate", str(tmp_path / "jr1.xml")]) == 0
    assert "a ReportResponse of SUSHI 1.7 with COUNTER 4.1, with 12 items" in capsys.readouterr().out
    assert main(["validate", str(tmp_path / "gone.xml")]) == 2
    assert "No such file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "old", "new", "place"),
    [
        ("reports/tr", rb'(?<="End_Date":")2025-02-28', b"2025-02-39", "Period.End_Date"),
        ("reports/tr", rb'(?<="Value":")2025-02-28', b"2025-02-30", "End_Date is no date"),
        ("reports/tr", rb'(?<="Name":")Begin_Date', b"Platform", "Begin_Date is missing"),
        ("r51/reports/tr", rb"2025-02-28", b"2025-02-39", "Report_Filters.End_Date"),
        ("r51/reports/tr", rb'(?<="Created":")[^"]+', b"yesterday", "Report_Header.Created"),
    ],
)
def test_dates_must_be_there_and_be_real(path, old, new, place):
    status, (finding,) = judged(re.sub(old, new, from_mock(path), count=1))
    assert status == 1 and finding.startswith("schema") and place in finding
