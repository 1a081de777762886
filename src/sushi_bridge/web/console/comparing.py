"""The Compare pages. A comparison is kept in memory for an hour, and so are the files of a form that was refused."""

import codecs
import gc
import secrets
import shutil
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

from flask import Blueprint, Response, abort, current_app, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import FileStorage

from sushi_bridge.admin.restatements import changed_months, compare_copies
from sushi_bridge.formats.counter.reply import read_reply
from sushi_bridge.model.exchange import MONTHS_MARK
from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import clean, distinctive
from sushi_bridge.model.times import HOUR, day_of
from sushi_bridge.standard.vocabulary import KNOWN_WORDS
from sushi_bridge.store import StoreError
from sushi_bridge.store.accounts import Choice
from sushi_bridge.tools.compare import Choices, Comparison, Incomparable, Input, Setting, compare, explain, page, search
from sushi_bridge.tools.compare.exports import as_json, as_tsv
from sushi_bridge.tools.compare.inputs import checked, read_input, read_xml
from sushi_bridge.tools.compare.subject import subject_of_legacy
from sushi_bridge.web.console.exchanges import Record, record_given
from sushi_bridge.web.console.messages import masked_reply
from sushi_bridge.web.console.pages import download, gateway, given, link, month_given, number_given

_KEPT = 5
_LARGE_ITEMS = 10_000  # A comparison with more is dropped for the next, since it takes much memory.
_NAME_CHARACTERS = 100
_CHANGED_MONTHS = 20
_FILES = {"first": "First report", "second": "Second report"}
_ASSUMABLE = ("Access_Method", "Data_Type", "Access_Type")
_FIELD_FOR = {
    Setting.REPORT: 'the field "Report"',
    Setting.DATES: 'the fields "Begin" and "End"',
    Setting.MEMBER: 'the field "Member"',
    Setting.ARCHIVE_UNTIL: 'the field "Archive until"',
    Setting.ASSUMPTION: 'the fields under "Assume for all rows"',
}

views = Blueprint("comparing", __name__)
_one_at_a_time = threading.Lock()


class KeptUpload:
    """A browser cannot fill in a file field again, so the page offers the file that it already has."""

    def __init__(self, sent: FileStorage) -> None:
        self.name = clean(sent.filename or "")[-_NAME_CHARACTERS:]
        self.file = TemporaryFile()  # noqa: SIM115 (It is closed with this object.)
        weakref.finalize(self, self.file.close)
        shutil.copyfileobj(sent.stream, self.file)


def _kept(kind: str) -> dict[str, Any]:
    kept: dict[str, Any] = current_app.extensions.setdefault(kind, {})
    return kept


def _keep(kind: str, value: object) -> str:
    """Gives its key. Only the last few are kept."""
    key, kept = secrets.token_hex(8), _kept(kind)
    for old in list(kept)[: 1 - _KEPT]:
        kept.pop(old, None)
    kept[key] = value
    forgetting = threading.Timer(HOUR, kept.pop, [key, None])
    forgetting.daemon = True
    forgetting.start()
    return key


@views.get("/compare")
def form() -> str:
    return _form({})


def _form(uploads: dict[str, KeptUpload], error: Incomparable | None = None) -> str:
    changed = []
    with suppress(StoreError):  # Files can be compared without the store.
        changed = changed_months(gateway().archive, gateway().config(), Choice(), _CHANGED_MONTHS + 1)
    return render_template(
        "console/compare.html",
        changed=changed[:_CHANGED_MONTHS],
        has_more=len(changed) > _CHANGED_MONTHS,
        problem=error and error.explained(_FIELD_FOR),
        needs_setting=bool(error and error.setting),
        files=_FILES,
        uploads=uploads,
        uploads_key=_keep("uploads to compare", uploads) if uploads else "",
        assumable={name: sorted(KNOWN_WORDS[name]) for name in _ASSUMABLE},
        is_from_form=not (given("id") or given("copies")),
    )


@views.post("/compare")
def start() -> ResponseReturnValue:
    uploads: dict[str, KeptUpload] = _kept("uploads to compare").pop(given("uploads"), {})
    uploads |= {field: KeptUpload(sent) for field, sent in request.files.items() if sent and field in _FILES}
    try:
        if given("id"):
            return _show_new(lambda: _of_exchange(record_given()))
        if given("copies"):
            return _show_new(_of_copies)
        return _show_new(lambda: _of_uploads(uploads))
    except Incomparable as error:
        return _form(uploads, error), 422


def _show_new(make: Callable[[], Comparison]) -> ResponseReturnValue:
    with _one_at_a_time:
        kept = _kept("comparisons")
        for key in list(kept):
            if key in kept and kept[key].statuses.total() > _LARGE_ITEMS:
                kept.pop(key, None)
        gc.collect()
        return redirect(link("comparison", key=_keep("comparisons", make())), 303)


def _of_uploads(uploads: dict[str, KeptUpload]) -> Comparison:
    for field, label in _FILES.items():
        if field not in uploads:
            raise Incomparable(f'Choose a file in the field "{label}".')
    if given("archive_until") and not 1000 <= number_given("archive_until", 0) <= 9998:
        raise Incomparable('The field "Archive until" needs a year, such as 1996.')
    choices = Choices(
        report=given("report"),
        release=given("release"),
        begin=_month_in("Begin"),
        end=_month_in("End"),
        member=given("member"),
        archive_until=number_given("archive_until", 0),
        own_recipes=gateway().config().reports,
        assumed={name: frozenset([given(name)]) for name in _ASSUMABLE if given(name)},
        today=day_of(gateway().clock()),
    )
    first, second = (read_input(uploads[field].name, uploads[field].file) for field in _FILES)
    return compare(first, second, choices)


def _month_in(label: str) -> str:
    """It is "" where the field is empty."""
    if not given(label.lower()):
        return ""
    try:
        return str(month_given(label.lower(), f'The field "{label}"'))
    except Refusal as refusal:
        raise Incomparable(refusal.notice.data) from None


def _of_copies() -> Comparison:
    """`copies` is the ID of an account in the archive."""
    archive, config, month = gateway().archive, gateway().config(), Month.read(given("month"))
    changed = changed_months(archive, config, Choice(account_ids=[given("copies")], first=month, last=month))
    own = [each for each in changed if (each.account.id, each.month) == (given("copies"), month)]
    if not own:
        raise Incomparable("The archive does not hold two copies of that month.")
    choices = Choices(report=given("report"), release=given("release"), today=day_of(gateway().clock()))
    return compare_copies(archive, config, own[0], choices)


def _of_exchange(record: Record) -> Comparison:
    reply, facts = record.reply, record.facts
    if not (reply and facts and record.has_whole_reply and record.details.answer_is_whole):
        raise Incomparable("The record of this exchange lacks the provider's whole reply, or the whole answer.")
    config = gateway().config()
    provider = config.providers.get(record.exchange.provider)
    label = record.details.replies[record.member][0]
    choices = Choices(
        archive_until=provider.archive_until if provider else 0,
        own_recipes=config.reports,
        is_one_customer=True,
        today=day_of(reply.fetched_at),
        secrets=facts.echoed,
    )
    if record.exchange.report.startswith("CR"):
        choices = replace(choices, member=label.partition(MONTHS_MARK)[0])
    answer = read_xml("The answer", record.answer_chunks())
    subject = subject_of_legacy(answer, choices)
    if MONTHS_MARK in label:  # The answer's other months came from other replies.
        begin, end = max(subject.months.first, reply.months.first), min(subject.months.last, reply.months.last)
        choices = replace(choices, begin=str(begin), end=str(end))
    # Version 0.2.0 did not record the query. It asked plainly, or for the report's own rows.
    old_query = subject.recipe.query(reply.months)
    if facts.plain:
        old_query = Query(subject.recipe.source, reply.months)
    body = masked_reply(b"".join(record.reply_chunks()[1]), distinctive(facts.echoed))
    sent = Input(
        "The provider's reply",
        read_reply(body, facts.status),
        query=facts.query or old_query,
        asked_plainly=facts.plain,
        window=facts.window,
    )
    return compare(answer, checked(sent), choices)


def _comparison() -> Comparison:
    comparison: Comparison | None = _kept("comparisons").get(given("key"))
    return comparison or abort(404, "That comparison is no longer kept. Make it again.")


@views.get("/comparison")
def show() -> str:
    comparison = _comparison()
    found = search(comparison, given("words"), differing=bool(given("differing")))
    return render_template(
        "console/comparison.html",
        comparison=comparison,
        page=page(comparison, found, number_given("page")),
        count_link=lambda item, count: link(
            "count", key=given("key"), item=item.number, month=count.month, metric=count.metric, part=count.part
        ),
    )


@views.get("/count")
def show_count() -> str:
    comparison, pair = _comparison(), number_given("item", 0)
    try:
        item = comparison.differences.item(pair)
        found = explain(comparison, pair, given("month"), given("metric"), given("part"))
    except LookupError:
        abort(404, "The comparison has no such count.")
    return render_template("console/count.html", comparison=comparison, item=item, found=found)


@views.get("/export")
def export() -> Response:
    comparison = _comparison()
    if given("format") == "json":
        return download(as_json(comparison), "comparison.json")
    return download(codecs.iterencode(as_tsv(comparison, search(comparison)), "utf-8-sig"), "differences.tsv")
