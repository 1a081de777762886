"""Checking a saved message."""

from typing import IO

from sushi_bridge.check.findings import Check, Finding, Outcome
from sushi_bridge.check.json_messages import read_json
from sushi_bridge.check.messages import read_xml
from sushi_bridge.check.rules import judge_content, judge_form, judge_months, quote
from sushi_bridge.model.text import as_text
from sushi_bridge.sushi.contract.validation import TooLarge
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.results import CHUNK_BYTES


def validate_file(file: IO[bytes], name: str) -> Outcome:
    start = file.read(CHUNK_BYTES)
    file.seek(0)
    first = as_text(start).lstrip()[:1]
    if first not in ("<", "{", "[", '"'):
        return Outcome(name, [Check("form", unchecked="It is neither XML nor JSON." if first else "It is empty.")])
    try:
        message = read_xml(file) if first == "<" else read_json(file)
    except TooLarge as error:
        return Outcome(name, [Check("form", unchecked=str(error))])
    except Unreadable as error:
        return Outcome(name, [Check("form", [Finding("unreadable", str(error))]).without([])])

    checks = [Check("structure, without COUNTER's own schema" if message.is_json else "schema", judge_form(message))]
    subject = f"{name}: {message.description}"
    if message.kind in ("report", "exception"):
        checks.append(Check("exceptions and months", [*judge_content(message), *judge_months(message)]))
        codes = ", ".join(map(str, sorted(message.codes))) or quote([])
        subject += f", with {message.items:,} items and {codes}"
    return Outcome(subject, [check.without([message.echo.get("requestor", "")]) for check in checks])
