"""Show what the ledger holds. That needs no engine, so it works while a server is down."""

from dataclasses import replace

from dpsql.answer import Row, listing
from dpsql.cli.terminal import MAX_TABLE_ROWS, Screen
from dpsql.errors import ProgrammingError
from dpsql.ledger import Ledger
from dpsql.privacy.accounting import Accounting


def show_budget(screen: Screen, ledger: Ledger, accounting: Accounting) -> None:
    amounts = vars(ledger.budget())
    rows: list[Row] = [(name, cost.epsilon, cost.delta) for name, cost in amounts.items()]
    answer = listing(["budget", "epsilon", "delta"], rows)
    if accounting is Accounting.ZCDP:
        notes = [
            "Under zCDP a query's ε stands for ρ = ε²/2, and it is ρ that adds up, so spent and "
            "remaining ε do not add up to the total.",
            "Spent is the (ε, δ) that all queries so far amount to. From the first query on, it "
            "includes the δ that is fixed for converting ρ to ε.",
            "Remaining is the largest ε that one query can still have (or about four at half of "
            "it, a hundred at a tenth), and the δ that queries can still spend.",
        ]
        answer = replace(answer, notes=notes)
    screen.show(answer)


def show_history(screen: Screen, ledger: Ledger, number: str) -> None:
    if number:
        if not (answer := ledger.answer(int(number[:18])) if number.isdecimal() else None):
            raise ProgrammingError(f"The ledger has no answer numbered {number}.")
        screen.last = answer
        return screen.show(answer)
    entries = ledger.entries(MAX_TABLE_ROWS if screen.format == "table" else None)
    rows: list[Row] = [
        (
            entry.id,
            f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}",
            entry.cost.epsilon,
            entry.cost.delta,
            entry.answered,
            " ".join(entry.query.split()) + (f" -- {entry.parameters}" if entry.parameters else ""),
        )
        for entry in entries
    ]
    screen.show(listing(["number", "time", "epsilon", "delta", "answered", "query"], rows))
    if entries and entries[0].id > 1:
        screen.say(f"These are the latest {len(rows):,}. The csv and json formats list all.")
    if rows:
        screen.say("Give history a number to see that answer again, for free.")
    return None
