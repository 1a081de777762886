import codecs
import gc
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace

from flask import Blueprint, Response, abort, current_app, redirect, render_template, request
from flask.typing import ResponseReturnValue

from sushi_bridge.compare import Choices, Comparison, Incomparable, compare, explain, page, search
from sushi_bridge.compare.comparison import read_soap
from sushi_bridge.compare.exports import as_json, as_tsv
from sushi_bridge.compare.subject import find_subject
from sushi_bridge.model.exchange import MONTHS_MARK
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import distinctive
from sushi_bridge.model.times import HOUR, day_of
from sushi_bridge.model.vocabulary import words
from sushi_bridge.sushi.results import in_chunks
from sushi_bridge.web.console.exchanges import Record, record_given
from sushi_bridge.web.console.messages import masked_reply
from sushi_bridge.web.console.pages import download, gateway, given, link, number_given

_KEPT = 5
_LARGE_ITEMS = 10_000  # one with more is dropped for the next, since it may take hundreds of megabytes

views = Blueprint("comparing", __name__)
_one_at_a_time = threading.Lock()


def _kept() -> dict[str, Comparison]:
    kept: dict[str, Comparison] = current_app.extensions.setdefault("comparisons", {})
    return kept


@views.get("/compare")
def form(problem: str = "") -> ResponseReturnValue:
    return render_template("console/compare.html", problem=problem), 422 if problem else 200


@views.post("/compare")
def start() -> ResponseReturnValue:
    try:
        return _keep(lambda: _of_exchange(record_given()) if given("id") else _of_uploads())
    except Incomparable as error:
        return form(str(error))


def _keep(make: Callable[[], Comparison]) -> ResponseReturnValue:
    key, kept = secrets.token_hex(8), _kept()
    with _one_at_a_time:
        large = [old for old, each in kept.copy().items() if len(each.items) > _LARGE_ITEMS]
        for old in [*large, *list(kept)[: 1 - _KEPT]]:
            kept.pop(old, None)
        gc.collect()
        kept[key] = make()
    forgetting = threading.Timer(HOUR, kept.pop, [key, None])
    forgetting.daemon = True
    forgetting.start()
    return redirect(link("comparison", key=key), 303)


def _of_uploads() -> Comparison:
    soap, json = request.files.get("soap"), request.files.get("json")
    if not soap or not json:
        raise Incomparable("Choose two files: a SOAP response or COUNTER XML, and a COUNTER JSON report.")
    choices = Choices(
        *(given("report"), given("release"), given("begin"), given("end"), given("member")),
        archive_until=number_given("archive_until", 0),
        own_recipes=gateway().config().reports,
        filters={"Access_Method": words("Regular")} if given("regular") else {},
        today=day_of(gateway().clock()),
    )
    return compare(in_chunks(soap.stream), json.read(), choices)


def _of_exchange(record: Record) -> Comparison:
    reply, facts = record.reply, record.facts
    if not (reply and facts and record.has_whole_reply and record.details.answer_is_whole):
        raise Incomparable("The record of this exchange lacks the provider's whole reply, or the whole answer.")
    config = gateway().config()
    provider = config.providers.get(record.exchange.provider)
    label = record.details.replies[record.member][0]
    choices = Choices(
        member=label.partition(MONTHS_MARK)[0] if record.exchange.report.startswith("CR") else "",
        archive_until=provider.archive_until if provider else 0,
        own_recipes=config.reports,
        window=facts.window,
        status=facts.status,
        today=day_of(reply.fetched_at),
        secrets=facts.echoed,
        asked_plainly=facts.plain,
    )
    result = read_soap(record.answer_chunks(), choices)
    subject = find_subject(result, choices)
    if MONTHS_MARK in label:  # The answer's other months came from other replies.
        begin, end = max(subject.months.first, reply.months.first), min(subject.months.last, reply.months.last)
        choices = replace(choices, begin=str(begin), end=str(end))
    # Version 0.2.0 did not record the query. It asked for the report's own rows, or plainly.
    old_query = Query(subject.recipe.source, reply.months) if facts.plain else subject.recipe.query(reply.months)
    body = masked_reply(b"".join(record.reply_chunks()[1]), distinctive(facts.echoed))
    return compare(result, body, replace(choices, query=facts.query or old_query))


def _comparison() -> Comparison:
    return _kept().get(given("key")) or abort(404, "That comparison is no longer kept. Make it again.")


@views.get("/comparison")
def show() -> str:
    comparison = _comparison()
    found = search(comparison, given("words"), differing=bool(given("differing")))
    return render_template(
        "console/comparison.html",
        comparison=comparison,
        page=page(comparison, found, number_given("page")),
        count_link=lambda item, count: link(
            "count", key=given("key"), item=item.number, month=count.month, metric=count.metric, year=count.year
        ),
    )


@views.get("/count")
def show_count() -> str:
    comparison = _comparison()
    try:
        item = comparison.items[number_given("item", 0)]
        found = explain(comparison, item, given("month"), given("metric"), given("year"))
    except LookupError:
        abort(404, "The comparison has no such count.")
    return render_template("console/count.html", item=item, found=found)


@views.get("/export")
def export() -> Response:
    comparison = _comparison()
    if given("format") == "json":
        return download(as_json(comparison), "comparison.json")
    return download(codecs.iterencode(as_tsv(comparison), "utf-8-sig"), "differences.tsv")
