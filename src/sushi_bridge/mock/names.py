"""Made-up names, and identifiers with valid check digits."""

VENDOR = "Mock Provider"
PLATFORM = "Mock Platform"
PUBLISHERS = ("Alder & Finch", "Presses du Méridien", "Northgate University Press", "Verlag Brückner")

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
    return f"{first} {series + 1}" if series else first


def issn(number: int) -> str:
    digits = f"{7_000_000 + number}"
    check = -sum(int(digit) * weight for digit, weight in zip(digits, range(8, 1, -1), strict=True)) % 11
    return f"{digits[:4]}-{digits[4:]}{'X' if check == 10 else check}"


def isbn(number: int) -> str:
    digits = f"9798{number:08}"
    check = -sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10
    return f"979-8-{digits[4:8]}-{digits[8:]}-{check}"
