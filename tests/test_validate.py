import pytest
import xmlschema

from support import ROOT, SHARED, needs_shared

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
