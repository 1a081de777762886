"""The SUSHI and COUNTER messages as spyne models, in three editions.

The first two accept exactly what NISO's schemas accept. The third is a reconstruction.
"""

from enum import StrEnum
from typing import Any

from spyne import AnyUri, AnyXml, Boolean, ComplexModel, Date, DateTime, Integer32, Unicode, XmlAttribute, XmlData
from spyne.model.primitive import NonNegativeInteger

from sushi_bridge.formats.sushi.namespaces import COUNTER, SUSHI, SUSHI_10, SUSHI_COUNTER, XSD

Model = Any  # spyne has no type annotations.


class Edition(StrEnum):
    COUNTER_4 = "counter4"  # in SUSHI 1.7
    COUNTER_3 = "counter3"  # in SUSHI 1.6
    SUSHI_10 = "sushi1_0"

    @property
    def namespace(self) -> str:
        """Of the two messages."""
        return SUSHI_10 if self is Edition.SUSHI_10 else SUSHI_COUNTER


WSDL_EDITIONS = {"4": Edition.COUNTER_4, "3": Edition.COUNTER_3, "2": Edition.SUSHI_10, "1": Edition.SUSHI_10}

_IDENTIFIERS = "Online_ISSN Print_ISSN EISSN ISSN ISBN Online_ISBN Print_ISBN DOI Proprietary"
_METRICS = "ft_ps ft_pdf ft_html ft_total abstract reference data_set audio video image podcast search_reg search_fed"
_WORDS = {
    Edition.COUNTER_4: {
        "IdentifierType": f"{_IDENTIFIERS} ISNI",
        "DataType": "Journal Database Platform Book Collection Multimedia",
        "Category": "Requests Searches Access_denied",
        "MetricType": f"{_METRICS} ft_ps_mobile ft_pdf_mobile ft_html_mobile ft_epub sectioned_html toc multimedia"
        " record_view result_click turnaway no_license other",
    },
    Edition.COUNTER_3: {
        "IdentifierType": _IDENTIFIERS,
        "DataType": "Journal Database Platform Book",
        "Category": "Requests Searches Sessions Turnaways",
        "MetricType": f"{_METRICS} Toc session_reg session_fed count other",
    },
}


def _complex(namespace: str, name: str, base: Model = ComplexModel, /, **members: Model) -> Model:
    definition = {"__namespace__": namespace, "__type_name__": name, "_type_info": list(members.items())}
    return type(base)(name, (base,), definition)


def _choice(namespace: str, name: str, values: str) -> Model:
    choice = Unicode(values=values.split(), type_name=name, min_occurs=1, nillable=False)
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
        Severity=_choice(sushi, "ExceptionSeverity", "Info Debug Warning Error Fatal"),
        Message=_TEXT,
        HelpUrl=AnyUri,
        Data=_built_in("anyType"),
        Created=XmlAttribute(DateTime),
    )


def _typed_value(name: str, kind: Model) -> Model:
    return _complex(COUNTER, name, Type=kind, Value=_TEXT)


def _performance(edition: Edition, words: dict[str, Model]) -> Model:
    years = {"PubYr": Integer32}
    if edition is Edition.COUNTER_4:
        years = dict.fromkeys(("PubYr", "PubYrFrom", "PubYrTo"), _built_in("gYear")) | {"IsArchive": Boolean}
    instance = _complex(COUNTER, "PerformanceCounter", MetricType=words["MetricType"], Count=_one(NonNegativeInteger))
    return _complex(
        COUNTER,
        "Metric",
        Period=_one(_complex(COUNTER, "DateRange", **_DATES)),
        Category=words["Category"],
        Instance=_many(instance, 1),
        **{name: XmlAttribute(model) for name, model in years.items()},
    )


def _details() -> dict[str, Model]:
    """What Release 4 may say of an item or its parent."""
    contributor_type = _choice(COUNTER, "ContributorIdentifierType", "ISNI ORCID Name Proprietary")
    contributor = _complex(
        COUNTER,
        "ItemContributor",
        ItemContributorID=_many(_typed_value("ItemContributorID", contributor_type)),
        ItemContributorName=_optional(Unicode),
        ItemContributorAffiliation=_many(Unicode),
        ItemContributorRole=_many(Unicode),
    )
    dates = "PubDate FirstAccessedOnline Proprietary"
    attributes = "ArticleVersion ArticleType QualificationName QualificationLevel Proprietary"
    return {
        "ItemContributor": _many(contributor),
        "ItemDate": _many(_typed_value("ItemDate", _choice(COUNTER, "DateType", dates))),
        "ItemAttribute": _many(_typed_value("ItemAttribute", _choice(COUNTER, "AttributeType", attributes))),
    }


def _item(edition: Edition, words: dict[str, Model], identifier: Model) -> Model:
    identity = {"ItemIdentifier": _many(identifier, 1)}
    naming = {"ItemPublisher": _TEXT, "ItemName": _TEXT, "ItemDataType": words["DataType"]}
    if edition is Edition.COUNTER_4:
        identity = {"ItemIdentifier": _many(identifier), **_details()}
        naming["ItemPublisher"] = _optional(Unicode)
        identity = {"ParentItem": _optional(_complex(COUNTER, "ParentItem", **identity, **naming)), **identity}
    performance = _many(_performance(edition, words), 1)
    return _complex(COUNTER, "ReportItem", **identity, ItemPlatform=_TEXT, **naming, ItemPerformance=performance)


def _reports(edition: Edition) -> Model:
    words = {name: _choice(COUNTER, name, values) for name, values in _WORDS[edition].items()}
    identifier = _typed_value("Identifier", words["IdentifierType"])
    organization = {
        "Name": _optional(Unicode),
        "ID": _TEXT,
        "Contact": _many(_complex(COUNTER, "Contact", **dict.fromkeys(("Contact", "E-mail"), _optional(Unicode)))),
        "WebSiteUrl": _optional(AnyUri),
        "LogoUrl": _optional(AnyUri),
    }
    customer = {
        **organization,
        "Consortium": _optional(_complex(COUNTER, "Consortium", Code=_optional(Unicode), WellKnownName=_TEXT)),
        "InstitutionalIdentifier": _many(identifier),
        "ReportItems": _many(_item(edition, words, identifier), 1),
    }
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
    database = model("database", searches=count, sessions=count, turnaways=count, **named)
    totals = model("totals", searches=count, sessions=count, **_required("platform"))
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
    response = {"Exception": _many(_exception(sushi)).customize(nillable=True), **echoed, **_STAMP}
    if edition is Edition.SUSHI_10:
        return request, _complex(sushi, "ReportResponse", **response, Report=_reports_2004().customize(min_occurs=1))
    core = _complex(sushi, "ReportResponse", **response)
    report = _reports(edition).customize(min_occurs=1)
    return request, _complex(SUSHI_COUNTER, "CounterReportResponse", core, Report=report)
