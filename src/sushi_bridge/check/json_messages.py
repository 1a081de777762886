"""Reading and validating a reply of a COUNTER API."""

from collections.abc import Iterator
from typing import IO, Any

import msgspec

from sushi_bridge.check import json_types
from sushi_bridge.check.json_stream import JsonStream
from sushi_bridge.check.messages import Message
from sushi_bridge.counter import loose, standard
from sushi_bridge.counter.header import find_exceptions
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.sushi.contract.validation import PROBLEMS, Problem, TooLarge
from sushi_bridge.sushi.parsing import Unreadable

_MEMBERS = 1000  # of an object that is read piece by piece


def read_json(file: IO[bytes], release: Release | None = None) -> Message:
    """Raises Unreadable or TooLarge. `release` is for a reply that does not tell its own."""
    reading = _Reading(JsonStream(file), release)
    try:
        reading.read()
        if reading.header_came_late:  # the items can be judged only by the header
            file.seek(0)
            reading = _Reading(JsonStream(file), release, reading.header)
            reading.read()
    except RecursionError:
        raise TooLarge("The message is nested too deeply.") from None
    except UnicodeError:
        raise Unreadable("The message holds half of a surrogate pair, which is no character.") from None
    return reading.message


class _Reading:
    def __init__(self, stream: JsonStream, release: Release | None, header: dict[str, object] | None = None) -> None:
        self._stream, self._given = stream, release
        self.header = header or {}
        self.header_came_late = False
        self.message = Message(description="JSON of no kind that COUNTER defines", is_json=True)

    @property
    def _release(self) -> Release:
        stated = loose.text(self.header.get("release"))
        is_old = stated == "5" or (stated != "5.1" and isinstance(self.header.get("reportfilters"), list))
        return "5" if is_old else "5.1"

    @property
    def _report_id(self) -> str:
        return loose.text(self.header.get("reportid")).upper()

    def _note(self, path: str, reason: str) -> None:
        if len(self.message.problems) < PROBLEMS:
            self.message.problems.append(Problem(self._stream.line, path, reason))

    def _convert(self, value: object, kind: json_types.Type, path: str) -> Any:
        try:
            return msgspec.convert(value, kind)
        except ValueError as error:
            reason, _, place = str(error).partition(" - at `")
            self._note(path + place.partition("$")[2].removesuffix("`"), reason)
            return None

    def read(self) -> None:
        if self._stream.peek() == "{":
            self._read_object()
        else:
            self._read_other(self._stream.value())
        self._stream.end()

    def _read_other(self, value: object) -> None:
        entries = value if isinstance(value, list) else []
        first = entries[0] if entries and isinstance(entries[0], dict) else {}
        is_new = bool(first.keys() & {"First_Month_Available", "Institution_Name"})
        kinds = json_types.lists(self._given or ("5.1" if is_new else "5"))
        if key := next((key for key in kinds if key in first), None):
            self.message.kind, self.message.description = "list", f"a COUNTER API's list with {key}"
            self.message.listed = [loose.fields(entry) for entry in entries]
            self._convert(entries, list[kinds[key]], "$")  # type: ignore[valid-type]
            return
        found = {list: "a list", str: "a string", type(None): "null"}.get(type(value), "a bare value")
        self._note("$", f"it is {found}; expected a report or one exception, as an object")
        self.message.exceptions += find_exceptions({"exceptions": [e for e in entries if isinstance(e, dict)]})

    def _read_object(self) -> None:
        parts: dict[str, Any] = {}
        for name in self._members():
            if name == "Report_Items" and self._stream.peek() == "[":
                parts[name] = self._read_items()
                continue
            parts[name] = self._stream.value()
            if name == "Report_Header":
                self.header_came_late = bool(self.message.items and not self.header)
                self.header = loose.fields(parts[name])
                self._check_header(parts[name])
        self.message.exceptions += [*find_exceptions(loose.fields(parts)), *find_exceptions(self.header)]
        if parts.keys() & {"Report_Header", "Report_Items"}:
            self._finish_report(parts)
        elif loose.fields(parts).keys() & {"code", "number"}:
            release = self._given or ("5" if "Severity" in parts else "5.1")
            self.message.kind, self.message.description = "exception", f"an exception of Release {release}"
            self._convert(parts, json_types.exception(release), "$")
        else:
            self._note("$", f"expected Report_Header and Report_Items, or Code; it has {', '.join(parts) or 'nothing'}")

    def _check_header(self, value: object) -> None:
        header = self._convert(value, json_types.header(self._release), "$.Report_Header")
        if header and self._release == "5":
            for reason in json_types.check_dates(header.Report_Filters):
                self._note("$.Report_Header.Report_Filters", reason)

    def _members(self) -> Iterator[str]:
        for number, name in enumerate(self._stream.members()):
            if number > _MEMBERS:
                raise TooLarge(f"An object has more than {_MEMBERS} members.")
            yield name

    def _finish_report(self, parts: dict[str, Any]) -> None:
        message, header = self.message, self.header
        known = self._report_id if self._report_id in standard.KINDS[self._release] else "report"
        message.kind, message.description = "report", f"a COUNTER {known} of Release {self._release}"
        if "Report_Header" not in parts:
            self._note("$", "Report_Header is missing")
        if not isinstance(parts.get("Report_Items"), range):
            self._note("$", "Report_Items is missing, or is not a list")
        if others := parts.keys() - {"Report_Header", "Report_Items"}:
            self._note(
                "$", f"nothing belongs beside Report_Header and Report_Items; it has {', '.join(sorted(others))}"
            )
        filters = list(loose.pairs(header.get("reportfilters"), "name"))
        dates = {name: dict(filters).get(f"{name}date", "") for name in ("begin", "end")}
        customer = {"customer": loose.text(header["customerid"])} if "customerid" in header else {}
        message.echo = {"report": self._report_id, "release": loose.text(header.get("release")), **dates, **customer}
        stated = [*filters, *loose.pairs(header.get("reportattributes"), "name")]
        message.settings = [f"{name}={value}" for name, value in stated if name not in ("begindate", "enddate")]

    def _read_items(self) -> range:
        """The items' numbers, which no JSON value can be taken for."""
        release, report_id = self._release, self._report_id
        kind = json_types.item(release, report_id) if report_id in standard.KINDS[release] else None
        # Without a header, too: all items that have no parent are in one element, of any size.
        may_nest = release == "5.1" and (not kind or report_id.startswith("IR"))
        for index in self._stream.elements():
            self.message.items += 1
            if may_nest and self._stream.peek() == "{":
                self._read_parent(kind, f"$.Report_Items[{index}]")
            else:
                self._read_item(kind, f"$.Report_Items[{index}]")
        return range(self.message.items)

    def _read_parent(self, kind: json_types.Type, path: str) -> None:
        parent: dict[str, Any] = {}
        for name in self._members():
            if name == "Items" and self._stream.peek() == "[":
                for index in self._stream.elements():
                    self._read_item(kind, f"{path}.Items[{index}]")
                    parent[name] = index + 1
            else:
                value = self._stream.value()
                parent |= {} if name == "Items" else {name: value}
        if kind:
            self._convert(parent, json_types.PARENT, path)

    def _read_item(self, kind: json_types.Type, path: str) -> None:
        value = self._stream.value()
        if not (kind and (item := self._convert(value, kind, path))):
            return
        for row in getattr(item, "Attribute_Performance", ()):
            self.message.dates.update(*row.Performance.values())
        for each in getattr(item, "Performance", ()):
            self.message.dates.update((each.Period.Begin_Date.isoformat(), each.Period.End_Date.isoformat()))
