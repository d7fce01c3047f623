"""What was spent and what was answered, and by whom, in an SQLite file."""

from dpsql.ledger.account import Account, Claim
from dpsql.ledger.analysts import Analyst, Analysts, digest_of
from dpsql.ledger.ledger import Entry, Ledger, Payer, Records

__all__ = [
    "Account",
    "Analyst",
    "Analysts",
    "Claim",
    "Entry",
    "Ledger",
    "Payer",
    "Records",
    "digest_of",
]
