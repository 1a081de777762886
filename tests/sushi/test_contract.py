import pytest
import xmlschema
from lxml import etree

from support import ROOT, SHARED, http, needs_shared
from sushi_bridge.formats.sushi.contract import documents


def test_the_files_are_what_the_models_generate():
    paths = [*ROOT.glob("wsdl/*"), *ROOT.glob("xsd/*/*")]
    on_disk = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths}
    assert on_disk == documents.files(), "run: python -m sushi_bridge.formats.sushi.contract.documents"


def test_the_served_wsdl_has_the_real_address_and_imports_no_file(gateway):
    wsdl = etree.fromstring(http.get(f"{gateway.url}?WSDL").content)
    assert wsdl.xpath("//@location") == [gateway.url, gateway.url]
    assert wsdl.xpath("//@schemaLocation") == []


def test_public_url_replaces_the_address(start_gateway, provider):
    gateway = start_gateway(provider.url, public_url="https://stats.example/bridge/")
    wsdl = etree.fromstring(http.get(f"{gateway.url}?wsdl").content)
    assert set(wsdl.xpath("//@location")) == {"https://stats.example/bridge/sushi/p"}


def outline(wsdl):
    """Every name, action and reference outside the schemas, with prefixes resolved."""
    facts = set()
    for element in wsdl.xpath("/* | /*/*[local-name() != 'types']/descendant-or-self::*"):
        path = tuple((each.tag, each.get("name")) for each in (element, *element.iterancestors()))
        for name, value in element.items():
            if name in ("element", "message", "type", "binding"):
                prefix, local = value.split(":")
                value = (element.nsmap[prefix], local)
            if name != "location":
                facts.add((path, name, value))
    return facts


@needs_shared
def test_the_served_wsdl_says_all_that_nisos_says(gateway):
    niso = outline(etree.parse(SHARED / "standards/niso-4.1/counter_sushi4_1.wsdl"))
    assert len(niso) > 25
    assert niso <= outline(etree.fromstring(http.get(f"{gateway.url}?wsdl").content))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(ROOT / "xsd/counter4/counter_sushi.xsd", id="own"),
        pytest.param(SHARED / "standards/niso-4.1/counter_sushi4_1.xsd", id="NISO", marks=needs_shared),
    ],
)
def test_a_second_validator_agrees_and_can_disagree(mock_gateway, path):
    schema = xmlschema.XMLSchema(path)
    for response in (mock_gateway.ask("JR5"), mock_gateway.ask(begin="?"), mock_gateway.ask(customer="exception-7")):
        schema.validate(response.root)
    response.root.find(".//{*}Count").text = "-1"
    assert not schema.is_valid(response.root)
