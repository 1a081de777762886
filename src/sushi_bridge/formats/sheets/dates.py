"""Months and days as spreadsheets and people spell them."""

import re
import unicodedata
from contextlib import suppress
from datetime import date

from sushi_bridge.formats.sheets.cells import DateCell
from sushi_bridge.model.months import Month, MonthRange, read_day
from sushi_bridge.standard.vocabulary import MONTH_NAMES

# A month's name may also start so, in German, French, Spanish, Italian, Portuguese, Dutch or a Nordic language.
_OTHER_STARTS = {
    "Jan": "ene gen",
    "Feb": "fev",
    "Mar": "mrz mrt maa",
    "Apr": "avr abr",
    "May": "mai mei mag maj",
    "Jun": "juin giu",
    "Jul": "juil lug",
    "Aug": "aou ago",
    "Sep": "set",
    "Oct": "okt ott out",
    "Dec": "dez dic des",
}
_TIME = re.compile(r"[t ]\d\d?:\d\d.*")


def months_meant(text: str, period: MonthRange | None = None) -> set[Month]:
    """Each month that a heading or one end of a period can mean. Some spellings mean a month only within a period."""
    names, numbers = _parts(text)
    found = {Month.of(day) for day in _days(text) if day.day == 1 or day == Month.of(day).last_day}
    if len(names) == 1 and len(numbers) == 1:
        found.add(Month(_year(numbers[0]), names[0]))
    if not names and len(numbers) == 1 and len(numbers[0]) == 6:
        found.add(Month(int(numbers[0][:4]), int(numbers[0][4:])))
    if not names and len(numbers) == 2:
        first, second = numbers
        found |= {Month(_year(first), int(second)), Month(_year(second), int(first))}
    if period and len(names) == 1 and numbers in ([], ["1"], ["01"]):
        found |= {month for month in period if month.number == names[0]}
    if period and isinstance(text, DateCell):
        day = date.fromisoformat(text)
        found.add(Month(2000 + day.day, day.month))  # Excel takes Jan-22 for 22 January of the present year.
    found = {month for month in found if 2000 <= month.year < 2100 and 1 <= month.number <= 12}
    return {month for month in found if not period or month in period}


def day_meant(text: str) -> date | None:
    """None also where day and month could be either way round."""
    days = _days(text)
    if len(days) != 1:
        return None
    return days.pop()


def period_meant(text: str) -> tuple[MonthRange, date] | None:
    """The months of "Begin_Date=A; End_Date=B" or "A to B", and its last day."""
    unlabelled = re.sub(r"(?i)(begin|end)[_ ]?date\s*[=:]", "", text)
    ends = [each for each in re.split(r"(?i)\s+to\s+|;|\s+[-\u2013]\s+", unlabelled) if each.strip()]
    if len(ends) != 2:
        return None
    first, last = (_only_month(each) for each in ends)
    if not first or not last or last < first:
        return None
    return MonthRange(first, last), read_day(ends[1], month_end=True) or last.last_day


def _only_month(text: str) -> Month | None:
    if month := Month.read(text):
        return month
    found = months_meant(text)
    if len(found) != 1:
        return None
    return found.pop()


def _parts(text: str) -> tuple[list[int], list[str]]:
    """The numbers of the months that it names, and its groups of digits. A word that is no month leaves nothing."""
    plain = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    plain = _TIME.sub("", plain)
    names = [_month_named(word) for word in re.findall(r"[a-z]+", plain)]
    numbers = re.findall(r"[0-9]+", plain)
    if 0 in names or any(len(number) > 8 for number in numbers):
        return [], []
    return names, numbers


def _month_named(word: str) -> int:
    for number, name in enumerate(MONTH_NAMES, 1):
        if word.startswith((name.lower(), *_OTHER_STARTS.get(name, "").split())):
            return number
    return 0


def _year(digits: str) -> int:
    if len(digits) == 2:
        return 2000 + int(digits)
    return int(digits)


def _days(text: str) -> set[date]:
    """Each day that the text can mean."""
    if day := read_day(text):
        return {day}
    names, numbers = _parts(text)
    if len(names) == 1 and len(numbers) == 2:
        day_digits, year = sorted(numbers, key=len)
        readings = [(_year(year), names[0], int(day_digits))]
    elif not names and len(numbers) == 3 and len(numbers[0]) == 4:
        readings = [(int(numbers[0]), int(numbers[1]), int(numbers[2]))]
    elif not names and len(numbers) == 3:
        first, second, year_number = int(numbers[0]), int(numbers[1]), _year(numbers[2])
        readings = [(year_number, first, second), (year_number, second, first)]
    else:
        readings = []
    days = set()
    for reading in readings:
        with suppress(ValueError):
            days.add(date(*reading))
    return days
