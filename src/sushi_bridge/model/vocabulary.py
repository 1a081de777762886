"""The values that each release allows, from COUNTER's OpenAPI files."""

from typing import Literal

Release = Literal["5", "5.1"]

# In the order of Row's fields.
ATTRIBUTES = ("Data_Type", "Section_Type", "YOP", "Access_Type", "Access_Method")
UNKNOWN_YEAR = "0001"


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED_TYPES = "Book Journal Newspaper_or_Newsletter Other Report Thesis_or_Dissertation Unspecified"
_TITLES_51 = f"{_SHARED_TYPES} Conference Patent Reference_Work Standard"
_CONTENT_51 = f"{_TITLES_51} Audiovisual Database_Full_Item Image Interactive_Resource Multimedia Sound"

_DATA_TYPES = {
    ("5", "TR"): words(f"{_SHARED_TYPES} Database"),
    ("5", "DR"): words(f"{_SHARED_TYPES} Database Multimedia"),
    ("5", "PR"): words(f"{_SHARED_TYPES} Article Book_Segment Database Dataset Multimedia Platform Repository_Item"),
    ("5.1", "TR"): words(_TITLES_51),
    ("5.1", "DR"): words(f"{_CONTENT_51} Database_Aggregated Database_AI Database_Full"),
    ("5.1", "PR"): words(
        f"{_CONTENT_51} Article Book_Segment Conference_Item Dataset News_Item Platform Reference_Item Software"
    ),
}
_YEARS = frozenset(f"{year:04}" for year in range(1, 10_000))
_TITLE_ATTRIBUTES = {
    "5": {
        "Section_Type": words("Article Book Chapter Other Section"),
        "YOP": _YEARS,
        "Access_Type": words("Controlled OA_Gold"),  # Other_Free_To_Read is for the Item Report alone
    },
    "5.1": {"YOP": _YEARS, "Access_Type": words("Controlled Open Free_To_Read")},
}


def attribute_values(release: Release, source: str) -> dict[str, frozenset[str]]:
    """The attributes that a COUNTER Report has, each with all its values."""
    return {
        "Data_Type": _DATA_TYPES[release, source],
        **(_TITLE_ATTRIBUTES[release] if source == "TR" else {}),
        "Access_Method": words("Regular TDM"),
    }
