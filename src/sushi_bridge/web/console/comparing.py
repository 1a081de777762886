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
from sushi_bridge.harvest import shelf
from sushi_bridge.model.text import SHORT_SECRET
from sushi_bridge.model.times import HOUR, day_of
from sushi_bridge.model.vocabulary import words
from sushi_bridge.sushi.results import in_chunks
from sushi_bridge.web.console.exchanges import Record, record_given
from sushi_bridge.web.console.pages import bridge, download, given, link, number_given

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
        own_recipes=bridge().config().reports,
        filters={"Access_Method": words("Regular")} if given("regular") else {},
        today=day_of(bridge().clock()),
    )
    return compare(in_chunks(soap.stream), json.read(), choices)


def _of_exchange(record: Record) -> Comparison:
    if not record.reply or not record.details.answer_is_whole:
        raise Incomparable("The record of this exchange lacks the provider's reply, or holds only the answer's start.")
    config = bridge().config()
    provider = config.providers.get(record.exchange.provider)
    body, facts = shelf.take(bridge().database, record.reply)
    choices = Choices(
        member=record.details.replies[record.member][0] if record.exchange.report.startswith("CR") else "",
        archive_until=provider.archive_until if provider else 0,
        own_recipes=config.reports,
        window=facts.window,
        status=facts.status,
        today=day_of(record.reply.fetched_at),
        secrets=facts.echoed,
    )
    result = read_soap(record.answer_chunks(), choices)
    asked = {} if facts.plain else find_subject(result, choices).recipe.query(record.reply.months).filters
    body = shelf.masked(body, [secret for secret in facts.echoed if len(secret) >= SHORT_SECRET])
    return compare(result, body, replace(choices, filters=asked, asked_plainly=facts.plain))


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
