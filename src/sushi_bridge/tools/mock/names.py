"""Made-up names, and identifiers with valid check digits."""

VENDOR = "Mock Provider"
PLATFORM = "Mock Platform"
PUBLISHERS = ("Alder & Finch", "Presses du Méridien", "Northgate University Press", "Verlag Brückner")

_FIRST_BOOK = 4000_0000  # Under 979-8, the publishers' numbers from 3500 to 8849 have four digits.

_SUBJECTS = (
    *("Marine Ecology", "Applied Optics", "Medieval Studies", "Soil Science", "Économie Rurale"),
    *("Fluid Mechanics", "Public Health", "材料科学", "Linguistics", "Топология", "Law & Society"),
    *("علم الفلك", "Αρχαιολογία"),
)
# No count of forms shares a factor with the count of subjects, so no name comes twice.
_FORMS = {
    "Journal": ("Journal of {}", "{} Letters", "Annals of {}", "{}: Theory and Practice"),
    "Book": ("A Handbook of {}", "Introducing {}", "Essays in {}"),
    "Database": ("{} Abstracts", "{} Online"),
}


def name(kind: str, number: int) -> str:
    forms = _FORMS[kind]
    series, place = divmod(number, len(_SUBJECTS) * len(forms))
    first = forms[place % len(forms)].format(_SUBJECTS[place % len(_SUBJECTS)])
    if series:
        return f"{first} {series + 1}"
    return first


def issn(number: int) -> str:
    digits = f"{7_000_000 + number}"
    check = -sum(int(digit) * weight for digit, weight in zip(digits, range(8, 1, -1), strict=True)) % 11
    return f"{digits[:4]}-{digits[4:]}{'0123456789X'[check]}"


def isbn(number: int) -> str:
    digits = f"9798{_FIRST_BOOK + number}"
    check = -sum(int(digit) * (1, 3)[place % 2] for place, digit in enumerate(digits)) % 10
    return f"979-8-{digits[4:8]}-{digits[8:]}-{check}"
