"""Tell what a text column holds from the look of its cells, in any language."""

import re
from collections.abc import Sequence

EMAILS, OFFICIAL, PHONES = "email addresses", "official numbers", "phone numbers"
_LOOKS = {
    EMAILS: r"[^@\s]+@[^@\s]+\.\w+",
    "network addresses": r"(\d{1,3}\.){3}\d{1,3}|([0-9a-f]{0,4}:){5,7}[0-9a-f]{1,4}",
    OFFICIAL: r"\d{3}-\d\d-\d{4}",
    "account numbers": r"[a-z]{2}\d\d( ?[a-z\d]{4})( ?\d{4}){2,6}( ?\d{1,3})?|(\d{4}[ -]){3}\d{4}",
    PHONES: r"(?=(\D*\d){9,15}$)(\+[\d ().-]+|\(?\d{2,5}\)?([ .-]\d{3,8}){2,3}|0\d+ \d+)",
    "addresses": r"\d+\w? [\w .'-]+ (st(reet)?|r(oa)?d|ave(nue)?|lane|drive|blvd|way)\b.*",
}
# A UUID, a hash, or as in K-42 and N619AA.
_CODE = r"(?=.*\d)([0-9a-f-]{12,}|[a-z]{1,8}[-_]?\d+|[a-z]{1,3}\d{3,}[a-z]{1,3})"
_LONGEST = 200  # characters of a cell that is looked at


def look_of(cells: Sequence[str]) -> str | None:
    """What most of the cells are, if that identifies someone."""
    return next((what for what, look in _LOOKS.items() if _most_match(look, cells)), None)


def are_codes(cells: Sequence[str]) -> bool:
    """Whether most were made up to tell things apart, and so are no words or amounts."""
    return _most_match(_CODE, cells)


def _most_match(look: str, cells: Sequence[str]) -> bool:
    alike = sum(bool(re.fullmatch(look, cell[:_LONGEST], re.IGNORECASE)) for cell in cells)
    return 2 * alike > len(cells)
