"""Finding the report, its header and the exceptions in a reply, without decoding its items."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec import Raw

from sushi_bridge.formats.counter import loose
from sushi_bridge.formats.counter.body import WINDOW_BYTES, ReplyBody, UnreadableBody
from sushi_bridge.formats.counter.items import Batches
from sushi_bridge.formats.counter.loose import Body, Outline, outline
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month, read_day
from sushi_bridge.model.notices import ProviderException, Refusal
from sushi_bridge.model.request import Filters
from sushi_bridge.model.text import clean, fold
from sushi_bridge.model.usage import Header, Reply
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard.vocabulary import ATTRIBUTES, Release, expand_years, words

_FILTER_NAMES = {
    fold(name): name
    for name in (
        *ATTRIBUTES,
        *words("Begin_Date End_Date Metric_Type Platform Database Item_ID"),
        *words("Title Item Author Item_Contributor Publisher Format"),
        *standard.EXTENSION_FILTERS,
    )
}
_PUBLIC_NAMESPACES = words("isni isil oclc ror ringgold")
_JSON_START = re.compile(rb'\s*[\[{"]')
_TOO_DEEP = re.compile(rb"\[{%d}" % limits.NESTING)
_HEADER_FIELDS = {"reportid", "reportfilters", "reportname"}
_ITEMS_IN_WINDOW = 500


def read_reply(body: Body, status: int = 200) -> Reply:
    chunks = (bytes(body[start : start + WINDOW_BYTES]) for start in range(0, len(body), WINDOW_BYTES))
    return stream_reply(chunks, status)[0]


def stream_reply(chunks: Iterable[bytes], status: int = 200) -> tuple[Reply, ReplyBody]:
    """Reads the chunks to their end, unless they are plainly no report. Their own errors pass through."""
    body = ReplyBody()
    try:
        body.fill(loose.as_utf8(chunks))
        reply = _read(body)
    except RecursionError:
        reply = Reply(problem=loose.TOO_DEEP, broken=True)
    except UnreadableBody as error:
        reply = Reply(problem=str(error), broken=True)
    except (msgspec.DecodeError, UnicodeError) as error:
        if _TOO_DEEP.search(body.start):  # Python 3.14 gives up so late that the reply may end first.
            reply = Reply(problem=loose.TOO_DEEP, broken=True)
        elif _JSON_START.match(body.start):
            reply = Reply(problem=f"The reply is cut off or is not valid JSON: {error}.", broken=True)
        else:
            reply = Reply(problem=_describe_text(body.start), is_web_page=body.start.lstrip().startswith(b"<"))
    return replace(reply, status=status), body


def _read(body: ReplyBody) -> Reply:
    """A large reply is read with its first window alone, and is then given the others."""
    first = body.windows[0] if body.windows else b""
    try:
        reply = _unwrap(outline(body.start + first + body.end), limits.WRAPPERS)
    except Refusal as refusal:
        raise UnreadableBody(refusal.notice.data) from None
    if not body.windows:
        return reply
    if not isinstance(reply.batches, Batches) or _first_item(reply.batches.windows) != _first_item([first]):
        raise UnreadableBody("The reply has Report_Items in another place than a COUNTER report has.")
    return replace(reply, batches=replace(reply.batches, windows=body.windows))


def _first_item(windows: Sequence[bytes]) -> list[Raw]:
    return loose.elements(windows[0])[:1] if windows else []


def _describe_text(body: Body) -> str:
    if not body.strip():
        return "The reply is empty."
    if re.match(rb"\s*<", body):
        return "The reply is an HTML or XML page, not JSON."
    if len(body) > 300:  # It is quoted whole or not at all, since a secret cut in half could not be masked.
        return "The reply is not JSON: it starts with other text than {."
    return f'The reply is not JSON: "{clean(body.decode(errors="replace"))}".'


def _unwrap(value: Outline, wrappers: int) -> Reply:
    if wrappers < 0:
        raise Refusal(1000, f"The reply is inside more than {limits.WRAPPERS} wrappers.")
    if isinstance(value, str):
        text = value.encode()
        if _JSON_START.match(text):
            return _unwrap(outline(text), wrappers - 1)
        return Reply(problem=_describe_text(text))
    if isinstance(value, list):
        if len(value) > limits.PROVIDER_EXCEPTIONS:
            raise Refusal(1000, "The reply is a long list, not a COUNTER report.")
        return _merge([_unwrap(outline(bytes(part)), wrappers - 1) for part in value])
    if not isinstance(value, dict):
        return _merge([])
    parts = {fold(name): raw for name, raw in value.items()}
    body, response = (outline(bytes(parts.pop(key, b"null"))) for key in ("body", "response"))
    if body or response:
        return _merge([_read_object(parts), _unwrap(body or response, wrappers - 1)])
    return _merge([_read_object(parts)])


def _merge(replies: Sequence[Reply]) -> Reply:
    reports = [reply for reply in replies if reply.header]
    exceptions = list(dict.fromkeys(each for reply in replies for each in reply.exceptions))
    if len(reports) > 1:
        raise Refusal(1000, f"The reply holds {len(reports)} reports instead of one.")
    if len(exceptions) > limits.PROVIDER_EXCEPTIONS:
        raise Refusal(1000, f"The reply holds more than {limits.PROVIDER_EXCEPTIONS} exceptions.")
    if reports:
        return replace(reports[0], exceptions=exceptions)
    if exceptions:
        return Reply(exceptions=exceptions)
    return Reply(problem="The reply is JSON, but neither a COUNTER report nor an exception.")


def _read_object(parts: dict[str, Raw]) -> Reply:
    items = _item_list(parts.pop("reportitems", None))
    if sum(map(len, parts.values())) > limits.HEADER_BYTES:
        raise Refusal(1000, f"The reply holds over {limits.HEADER_BYTES} bytes outside Report_Items.")
    beside = {key: loose.decode(raw) for key, raw in parts.items()}
    inside = loose.fields(beside.get("reportheader"))
    exceptions: list[ProviderException] = [*find_exceptions(beside), *find_exceptions(inside)]
    found = beside | inside
    if items is None and not (found.keys() & _HEADER_FIELDS and not _hides_items(found)):
        return Reply(exceptions=exceptions)
    items = items or []
    release = _release(items, found)
    header = read_header(found, release)
    if items and not header.report_id:
        header = replace(header, report_id=_report_id_of(items[0]))
    windows = [b",".join(items[start : start + _ITEMS_IN_WINDOW]) for start in range(0, len(items), _ITEMS_IN_WINDOW)]
    return Reply(release=release, header=header, exceptions=exceptions, batches=Batches(windows, release, header))


def _report_id_of(item: Raw) -> str:
    fields = loose.fields(loose.decode(item))
    if "title" in fields:
        return "TR"
    return "DR" if "database" in fields else ""


def _item_list(raw: Raw | None) -> list[Raw] | None:
    if not raw:
        return None
    items = outline(bytes(raw))
    if isinstance(items, dict):  # One item stands in the place of the list.
        return [raw] if items else []
    if items is None or isinstance(items, list):
        return items
    raise Refusal(1000, "Report_Items is not a list of items.")


def _hides_items(found: dict[str, object]) -> bool:
    """Whether a reply without Report_Items has usage under another name, and so is not an empty report."""
    others = [value for key, value in found.items() if key not in ("exception", "exceptions", "reportheader")]
    return b'performance":' in msgspec.json.encode(others).lower()


def _release(items: Sequence[Raw], header: dict[str, object]) -> Release:
    """The shape tells, since Release may be wrong and a provider may serve either release on either path."""
    for raw in items:
        if shape := re.search(rb'"(attribute_?)?performance"\s*:', bytes(raw), re.IGNORECASE):
            return "5.1" if shape[1] else "5"
    return "5" if isinstance(header.get("reportfilters"), list) else "5.1"


def read_header(found: Mapping[str, object], release: Release) -> Header:
    report_id = loose.text(found.get("reportid")).upper()
    filters = {**_view_filters(report_id, release), **_stated_filters(found.get("reportfilters"))}
    attributes = dict(loose.pairs(found.get("reportattributes"), "name"))
    begin, end = (min(filters.pop(name, [""])) for name in ("Begin_Date", "End_Date"))
    return Header(
        report_id=report_id,
        first_month=Month.read(begin),
        last_month=Month.read(end),
        last_day=read_day(end, month_end=True),
        filters=filters,
        totals_only=fold(attributes.get("granularity", "")).startswith("total"),
        created=read_day(loose.text(found.get("created"))),
        created_by=loose.text(found.get("createdby")),
        customer_id=loose.text(found.get("customerid")),
        institution=loose.text(found.get("institutionname")),
        customer_ids=_customer_ids(found),
    )


def _customer_ids(found: Mapping[str, object]) -> frozenset[str]:
    """A proprietary Institution_ID is the platform's namespace, a colon, and its ID for the customer."""
    ids = {loose.text(found.get("customerid"))}
    for namespace, value in loose.pairs(found.get("institutionid"), "type"):
        if namespace not in _PUBLIC_NAMESPACES:
            ids |= {value, value.partition(":")[2]}
    return frozenset(filter(None, ids))


def _view_filters(report_id: str, release: Release) -> Filters:
    """What a Standard View holds by definition, whether or not its header says so."""
    kind = standard.KINDS[release].get(report_id)
    return {name: frozenset(values) for name, values in kind.filters.items()} if kind else {}


def _stated_filters(stated: object) -> Filters:
    filters = defaultdict[str, set[str]](set)
    for key, value in loose.pairs(stated, "name"):
        if key in _FILTER_NAMES and fold(value) != "all":
            separators = r"[|,;]" if _FILTER_NAMES[key] in (*ATTRIBUTES, "Metric_Type") else r"\|"
            filters[_FILTER_NAMES[key]].update(filter(None, map(str.strip, re.split(separators, value))))
    if "YOP" in filters:
        filters["YOP"] = set(expand_years(filters["YOP"]))
    return {name: frozenset(values) for name, values in filters.items() if values}


def find_exceptions(found: Mapping[str, object]) -> Iterator[ProviderException]:
    """The exceptions under Exception or Exceptions, and the object itself if it is one."""
    if _code(found) is not None and not found.keys() & {"reportheader", "reportitems", "body"}:
        yield _exception(found)
    for value in (*loose.listed(found.get("exception")), *loose.listed(found.get("exceptions"))):
        inner = loose.fields(value)
        if nested := list(find_exceptions(inner)):
            yield from nested
        elif any(inner.values()):
            yield _exception(inner)
        elif not inner and value:  # A tabular report has them as text: "3031: Usage Not Ready ...; 3040: ...".
            for part in re.split(r"; (?=[0-9]{1,4}:)", loose.text(value)):
                code = re.match(r"([0-9]{1,9})(:|$)", part)
                yield ProviderException(int(code[1]) if code else None, part)


def _code(found: Mapping[str, object]) -> int | None:
    code = loose.text(found.get("code", found.get("number")))
    return int(code) if re.fullmatch(r"-?[0-9]{1,9}", code) else None


def _exception(found: Mapping[str, object]) -> ProviderException:
    message, data, help_url = (loose.text(found.get(key)) for key in ("message", "data", "helpurl"))
    return ProviderException(_code(found), message, data, help_url)
