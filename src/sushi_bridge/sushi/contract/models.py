"""The SUSHI and COUNTER messages as spyne models, in three editions.

Names and namespaces are NISO's. The payloads have only the elements that the gateway writes.
"""

from enum import StrEnum
from typing import Any

from spyne import AnyUri, AnyXml, ComplexModel, Date, DateTime, Integer32, Unicode, XmlAttribute, XmlData
from spyne.model.primitive import NonNegativeInteger

from sushi_bridge.model.vocabulary import CATEGORIES, ITEM_TYPES, RELEASE_4_METRICS
from sushi_bridge.sushi.namespaces import COUNTER, SUSHI, SUSHI_10, SUSHI_COUNTER, XSD

Model = Any  # spyne has no type annotations


class Edition(StrEnum):
    COUNTER_4 = "counter4"  # in SUSHI 1.7
    COUNTER_3 = "counter3"  # in SUSHI 1.6
    SUSHI_10 = "sushi1_0"

    @property
    def namespace(self) -> str:
        """Of the two messages."""
        return SUSHI_10 if self is Edition.SUSHI_10 else SUSHI_COUNTER


def _complex(namespace: str, name: str, base: Model = ComplexModel, /, **members: Model) -> Model:
    definition = {"__namespace__": namespace, "__type_name__": name, "_type_info": list(members.items())}
    return type(base)(name, (base,), definition)


def _choice(namespace: str, name: str, *values: str) -> Model:
    choice = Unicode(values=list(dict.fromkeys(values)), type_name=name, min_occurs=1, nillable=False)
    choice.__namespace__ = namespace
    return choice


def _built_in(name: str) -> Model:
    return type(Unicode)(name, (Unicode,), {"__namespace__": XSD, "__type_name__": name, "__extends__": None})


def _one(model: Model) -> Model:
    return model.customize(min_occurs=1, nillable=False)


def _optional(model: Model) -> Model:
    return model.customize(min_occurs=0, nillable=False)


def _many(model: Model, at_least: int = 0) -> Model:
    return model.customize(min_occurs=at_least, max_occurs="unbounded", nillable=False)


def _required(names: str, model: Model = Unicode) -> dict[str, Model]:
    return {name: XmlAttribute(model, use="required") for name in names.split()}


_TEXT = _one(Unicode)
_DATES = {"Begin": _one(Date), "End": _one(Date)}
_STAMP = {"Created": XmlAttribute(DateTime), "ID": XmlAttribute(Unicode)}


def _echoed(sushi: str, edition: Edition) -> dict[str, Model]:
    """What a request holds and a response repeats."""
    filters = {"UsageDateRange": _one(_complex(sushi, "Range", **_DATES))}
    if edition is Edition.COUNTER_4:
        option = {"value": XmlData(Unicode), "Name": XmlAttribute(Unicode)}
        filters["Filter"] = _many(_complex(sushi, "FilterName", **option))
        filters["ReportAttribute"] = _many(_complex(sushi, "ReportAttribute", **option))
    definition = {"Filters": _one(_complex(sushi, "Filters", **filters)), **_required("Name Release")}
    return {
        "Requestor": _one(_complex(sushi, "Requestor", ID=_TEXT, Name=_TEXT, Email=_TEXT)),
        "CustomerReference": _one(_complex(sushi, "CustomerReference", ID=_TEXT, Name=Unicode)),
        "ReportDefinition": _one(_complex(sushi, "ReportDefinition", **definition)),
    }


def _exception(sushi: str) -> Model:
    return _complex(
        sushi,
        "Exception",
        Number=_one(Integer32),
        Severity=_choice(sushi, "ExceptionSeverity", "Info", "Debug", "Warning", "Error", "Fatal"),
        Message=_TEXT,
        HelpUrl=AnyUri,
        Data=_built_in("anyType"),
        Created=XmlAttribute(DateTime),
    )


def _item(edition: Edition) -> Model:
    is_4 = edition is Edition.COUNTER_4
    metrics = RELEASE_4_METRICS if is_4 else ("ft_total", "search_reg", "search_fed", "count")
    id_types = ("Online_ISSN", "Print_ISSN", "Online_ISBN", "Print_ISBN", "DOI", "Proprietary")
    identifier = _complex(COUNTER, "Identifier", Type=_choice(COUNTER, "IdentifierType", *id_types), Value=_TEXT)
    instance = {"MetricType": _choice(COUNTER, "MetricType", *metrics), "Count": _one(NonNegativeInteger)}
    performance = _complex(
        COUNTER,
        "Metric",
        Period=_one(_complex(COUNTER, "DateRange", **_DATES)),
        Category=_choice(COUNTER, "Category", *(CATEGORIES[metric] for metric in metrics)),
        Instance=_many(_complex(COUNTER, "PerformanceCounter", **instance), 1),
        PubYr=XmlAttribute(_built_in("gYear") if is_4 else Integer32),
    )
    return _complex(
        COUNTER,
        "ReportItem",
        ItemIdentifier=_many(identifier, 0 if is_4 else 1),
        ItemPlatform=_TEXT,
        ItemPublisher=_TEXT,
        ItemName=_TEXT,
        ItemDataType=_choice(COUNTER, "DataType", *(ITEM_TYPES if is_4 else ITEM_TYPES[:4])),
        ItemPerformance=_many(performance, 1),
    )


def _reports(edition: Edition) -> Model:
    organization = {"Name": _optional(Unicode), "ID": _TEXT}
    consortium = _complex(COUNTER, "Consortium", Code=_optional(Unicode), WellKnownName=_TEXT)
    customer = {**organization, "Consortium": _optional(consortium), "ReportItems": _many(_item(edition), 1)}
    report = _complex(
        COUNTER,
        "Report",
        Vendor=_one(_complex(COUNTER, "Vendor", **organization)),
        Customer=_many(_complex(COUNTER, "Customer", **customer), 1),
        Created=XmlAttribute(DateTime),
        **_required("ID"),
        **{name: XmlAttribute(Unicode) for name in ("Version", "Name", "Title")},
    )
    return _complex(COUNTER, "Reports", Report=_many(report, 1))


def _reports_2004() -> Model:
    def model(type_name: str, /, **members: Model) -> Model:
        return _complex(SUSHI_10, type_name, **members)

    period = _required("start end", Date)
    count = _many(model("count", value=XmlData(NonNegativeInteger), **period, **_required("type")))
    named = _required("name publisher platform")
    journal = model("journal", requests=count, turnaways=count, **named, **_required("print_issn online_issn"))
    database = model("database", searches=count, turnaways=count, **named)
    totals = model("totals", searches=count, **_required("platform"))
    header = model(
        "header",
        title=_TEXT,
        timestamp=_one(DateTime),
        vendor=_one(model("vendor", vend_name=_TEXT)),
        customer=_one(model("customer", cust_name=_TEXT, cust_ref=_TEXT)),
    )
    common = {"header": _one(header), **_required("id cop_version cop_report")}
    journals = _one(model("journal_data", journal=_many(journal, 1)))
    databases = _one(model("database_data", database=_many(database), totals=_many(totals)))
    reports = model(
        "reports",
        journal_report=_optional(model("journal_report", **common, journal_data=journals)),
        database_report=_optional(model("database_report", **common, database_data=databases)),
    )
    later_release = AnyXml(schema_tag=f"{{{XSD}}}any", namespace="##other", process_contents="lax", nillable=False)
    return model("Report", reports=_optional(reports), later_release=later_release)


def messages(edition: Edition) -> tuple[Model, Model]:
    """The types of ReportRequest and ReportResponse."""
    sushi = SUSHI_10 if edition is Edition.SUSHI_10 else SUSHI
    echoed = _echoed(sushi, edition)
    request = _complex(sushi, "ReportRequest", **echoed, **_STAMP)
    response = {"Exception": _many(_exception(sushi)), **echoed, **_STAMP}
    if edition is Edition.SUSHI_10:
        return request, _complex(sushi, "ReportResponse", **response, Report=_reports_2004().customize(min_occurs=1))
    core = _complex(sushi, "ReportResponse", **response)
    report = _reports(edition).customize(min_occurs=1)
    return request, _complex(SUSHI_COUNTER, "CounterReportResponse", core, Report=report)
