"""The SUSHI and COUNTER messages as spyne models.

Names and namespaces are NISO's. The payload has only the elements that the gateway writes.
"""

from typing import Any

from spyne import AnyUri, ComplexModel, Date, DateTime, Integer32, Unicode, XmlAttribute, XmlData
from spyne.model.primitive import NonNegativeInteger

from sushi_bridge.sushi.namespaces import COUNTER, SUSHI, SUSHI_COUNTER, XSD

Model = Any  # spyne has no type annotations

_ONE = {"min_occurs": 1, "nillable": False}
_OPTIONAL = {"min_occurs": 0, "nillable": False}
_MANY = {"max_occurs": "unbounded", "nillable": False}


def _complex(namespace: str, name: str, base: Model = ComplexModel, /, **members: Model) -> Model:
    definition = {"__namespace__": namespace, "__type_name__": name, "_type_info": list(members.items())}
    return type(base)(name, (base,), definition)


def _choice(namespace: str, name: str, values: str) -> Model:
    choice = Unicode(values=values.split(), type_name=name, **_ONE)
    choice.__namespace__ = namespace
    return choice


def _built_in(name: str) -> Model:
    return type(Unicode)(name, (Unicode,), {"__namespace__": XSD, "__type_name__": name, "__extends__": None})


def _one(model: Model) -> Model:
    return model.customize(**_ONE)


def _many(model: Model, at_least: int = 0) -> Model:
    return model.customize(min_occurs=at_least, **_MANY)


_TEXT = _one(Unicode)
_DATES = {"Begin": _one(Date), "End": _one(Date)}
_STAMP = {"Created": XmlAttribute(DateTime), "ID": XmlAttribute(Unicode)}


def _echoed() -> dict[str, Model]:
    """What a request holds and a response repeats."""
    option = {"value": XmlData(Unicode), "Name": XmlAttribute(Unicode)}
    filters = _complex(
        SUSHI,
        "Filters",
        UsageDateRange=_one(_complex(SUSHI, "Range", **_DATES)),
        Filter=_many(_complex(SUSHI, "FilterName", **option)),
        ReportAttribute=_many(_complex(SUSHI, "ReportAttribute", **option)),
    )
    definition = _complex(
        SUSHI,
        "ReportDefinition",
        Filters=_one(filters),
        Name=XmlAttribute(Unicode, use="required"),
        Release=XmlAttribute(Unicode, use="required"),
    )
    return {
        "Requestor": _one(_complex(SUSHI, "Requestor", ID=_TEXT, Name=_TEXT, Email=_TEXT)),
        "CustomerReference": _one(_complex(SUSHI, "CustomerReference", ID=_TEXT, Name=Unicode)),
        "ReportDefinition": _one(definition),
    }


def _exception() -> Model:
    return _complex(
        SUSHI,
        "Exception",
        Number=_one(Integer32),
        Severity=_choice(SUSHI, "ExceptionSeverity", "Info Debug Warning Error Fatal"),
        Message=_TEXT,
        HelpUrl=AnyUri,
        Data=_built_in("anyType"),
        Created=XmlAttribute(DateTime),
    )


def _item() -> Model:
    identifier_types = "Online_ISSN Print_ISSN Online_ISBN Print_ISBN DOI Proprietary"
    identifier = _complex(COUNTER, "Identifier", Type=_choice(COUNTER, "IdentifierType", identifier_types), Value=_TEXT)
    metric_types = "ft_total record_view result_click search_reg search_fed turnaway no_license"
    instance = _complex(
        COUNTER,
        "PerformanceCounter",
        MetricType=_choice(COUNTER, "MetricType", metric_types),
        Count=_one(NonNegativeInteger),
    )
    performance = _complex(
        COUNTER,
        "Metric",
        Period=_one(_complex(COUNTER, "DateRange", **_DATES)),
        Category=_choice(COUNTER, "Category", "Requests Searches Access_denied"),
        Instance=_many(instance, 1),
        PubYr=XmlAttribute(_built_in("gYear")),
    )
    return _complex(
        COUNTER,
        "ReportItem",
        ItemIdentifier=_many(identifier),
        ItemPlatform=_TEXT,
        ItemPublisher=_TEXT,
        ItemName=_TEXT,
        ItemDataType=_choice(COUNTER, "DataType", "Journal Database Platform Book"),
        ItemPerformance=_many(performance, 1),
    )


def _reports() -> Model:
    organization = {"Name": Unicode.customize(**_OPTIONAL), "ID": _TEXT}
    report = _complex(
        COUNTER,
        "Report",
        Vendor=_one(_complex(COUNTER, "Vendor", **organization)),
        Customer=_many(_complex(COUNTER, "Customer", **organization, ReportItems=_many(_item(), 1)), 1),
        Created=XmlAttribute(DateTime),
        ID=XmlAttribute(Unicode, use="required"),
        **dict.fromkeys(("Version", "Name", "Title"), XmlAttribute(Unicode)),
    )
    return _complex(COUNTER, "Reports", Report=_many(report, 1))


def messages() -> tuple[Model, Model]:
    """The types of ReportRequest and ReportResponse."""
    echoed = _echoed()
    request = _complex(SUSHI, "ReportRequest", **echoed, **_STAMP)
    response = _complex(SUSHI, "ReportResponse", Exception=_many(_exception()), **echoed, **_STAMP)
    return request, _complex(
        SUSHI_COUNTER, "CounterReportResponse", response, Report=_reports().customize(min_occurs=1)
    )
