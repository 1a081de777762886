"""What the rules need to know of a message, and reading that from XML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal

from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.sushi.contract.validation import Problem, validate
from sushi_bridge.sushi.parsing import Element, attribute, find, local_name, text
from sushi_bridge.sushi.results import fault_reason, in_chunks, read_exception


@dataclass
class Message:
    kind: Literal["request", "report", "exception", "fault", "list", "other"] = "other"
    description: str = ""
    is_json: bool = False
    is_reconstructed: bool = False
    problems: list[Problem] = field(default_factory=list)
    exceptions: list[ProviderException] = field(default_factory=list)
    items: int = 0
    dates: set[str] = field(default_factory=set)  # as written, of every count
    echo: dict[str, str] = field(default_factory=dict, repr=False)
    settings: list[str] = field(default_factory=list)  # the filters and attributes in a JSON header, dates aside
    listed: Sequence[Any] = ()

    @property
    def codes(self) -> set[int]:
        return {each.code for each in self.exceptions if each.code is not None}

    @property
    def months(self) -> set[Month]:
        return set(filter(None, map(Month.read, self.dates)))


def read_xml(file: IO[bytes]) -> Message:
    """Raises Unreadable or TooLarge."""
    message = Message()

    def note_item(item: Element) -> None:
        message.items += 1
        message.dates.update([each.text or "" for each in item.iter("{*}Begin", "{*}End")])
        if local_name(item) != "ReportItems":
            message.dates.update([each.get("start", "") for each in item])

    root, schema, message.problems = validate(in_chunks(file), note_item)
    name = local_name(root)
    message.is_reconstructed = schema.is_reconstructed
    message.description = f"a {name} of {schema.name}"
    message.kind = "request" if name == "ReportRequest" else "report"
    if name == "Fault":
        message.kind, message.description = "fault", "a SOAP Fault"
        message.exceptions.append(ProviderException(None, fault_reason(root)))
    message.exceptions += filter(None, (read_exception(each).numbered for each in root.iterchildren("{*}Exception")))
    # Strictly and as written: the reader of requests would forgive what a check must find.
    definition = find(root, "ReportDefinition")
    message.echo = {
        "requestor": text(root, "Requestor", "ID"),
        "customer": text(root, "CustomerReference", "ID"),
        "report": attribute(definition, "Name"),
        "release": attribute(definition, "Release"),
        "begin": text(definition, "Filters", "UsageDateRange", "Begin"),
        "end": text(definition, "Filters", "UsageDateRange", "End"),
    }
    return message
