"""Reading exceptions that are written as text, such as "Error 3031 Usage Not Ready; 3040: Partial Data Returned".

A number is a code only where the words around it say so, since the text may also hold years and counts.
"""

import re
from itertools import islice

from sushi_bridge.model.text import fold
from sushi_bridge.standard.exceptions import MESSAGES
from sushi_bridge.standard.vocabulary import words

_NOTHING = {"", *words("none na no nil null nothing notapplicable noexception noexceptions noerror noerrors")}
_NUMBER = re.compile(
    r"(?P<label>\b(?:(?:exception|error|warning|fatal|info|code|number)[\s:#=(\[\-\u2013]{0,4}){1,3})?"
    r"(?(label)|(?<![\w.,/-]))(?P<number>[0-9]{1,9})(?!\w|[.,/:-][0-9])",
    re.IGNORECASE,
)
_PUNCTUATION = re.compile(r"\s*([:;,.|()\[\]\-\u2013]|$)")
_NUMBERS_READ = 1000  # This bounds the time that a long text takes.
_YEARS = range(1990, 2050)
_LETTERS_COMPARED = 7  # of the Code's message, which providers often reword after its start


def means_nothing(text: str) -> bool:
    return re.sub(r"[\W_]", "", text.lower()) in _NOTHING


def exceptions_in(text: str) -> list[tuple[int | None, str]]:
    """Each with its code, if it has one that can be read, and its own part of the text."""
    found: list[tuple[int | None, str]] = []
    code, start, has_start = None, 0, False
    for match in islice(_NUMBER.finditer(text), _NUMBERS_READ):
        before = text[start : match.start()].rstrip()
        is_first_word = not before or before.endswith((";", "|"))
        is_in_data = has_start and not is_first_word and before.count("(") > before.count(")")
        if is_in_data or not _starts_exception(match, is_first_word=is_first_word):
            continue
        if has_start or before.endswith((";", "|", ".")):
            found.append((code, before))
            start = match.start()
        code, has_start = int(match["number"]), True
        # "Error 500" may be any system's number, and must not pass for one of the harmless codes below 1000.
        if match["label"] and code < min(MESSAGES):
            code = None
    found.append((code, text[start:]))
    return [(code, part.strip(" ;,|")) for code, part in found if not means_nothing(part)]


def _starts_exception(match: re.Match[str], *, is_first_word: bool) -> bool:
    number, after = int(match["number"]), match.string[match.end() :]
    said = fold(after[:40].lstrip(" :-\u2013"))
    if number in MESSAGES and said.startswith(fold(MESSAGES[number])[:_LETTERS_COMPARED]):
        return True
    if not match["label"] and not is_first_word:
        return False
    if number in _YEARS:
        return number in MESSAGES and after[:1] in ("", ":")
    if not match["label"] and number not in MESSAGES:
        return after.startswith(":") or match[0] == match.string
    return bool(_PUNCTUATION.match(after)) or after.lstrip()[:1].isupper()
