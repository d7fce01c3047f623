"""Tell the columns that probably identify someone, by their names and the look of their values."""

import re

from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.looks import look_of
from dpsql.owner.words import words
from dpsql.sql.types import Kind, kind

_UNIT = (
    "first|last|full|middle|given|family|maiden|sur|fore|nick|user|screen|display|legal|contact"
    "|person|customer|cust|client|member|patient|student|employee|guest|parent|holder|[fl]"
)
_NAMES = {  # each matches the end of a name's words
    "an email address": "e ?mail( ?address)?",
    "a name": f"^(. )?name|({_UNIT}) ?name|login",
    "a phone number": "(tele|cell|mobile)?phone|mobile|tel|fax|msisdn",
    "a network address": "ip( ?addr(ess)?)?|mac ?address|imei",
    "an address": "addr(ess)?( ?line)?|street",
    "an official number": "ssn|social security|passport|licen[cs]e( plate)?|(national|tax) id|mrn",
    "an account number": "iban|(credit|debit) ?card|(card|account) ?(number|no)",
    "a secret": "password( hash)?|passwd|api key",
}


def why_identifier(found: Candidate) -> str | None:
    """The reason to hide a column, which quotes nothing of it."""
    if kind(found.type) is Kind.TEXT and (what := look_of(found.cells)):
        return f"its values look like {what}"
    if len(found.cells) >= 20 and all(len(cell) <= 3 for cell in found.cells):
        return None  # codes, as in address = U or R, and phone = yes or no
    name = " ".join(words(found.name))
    for what, pattern in _NAMES.items():
        if re.search(rf"\b({pattern})( ?(number|num|no|nr))?$", name):
            return f"its name suggests {what}"
    return None
