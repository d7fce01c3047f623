"""The note on people who are left out because their rows would make too much work."""

from dpsql.analysis.work.counts import MAX_ROWS
from dpsql.curator.notes.numbers import number
from dpsql.mechanisms.left_out import LeftOut

_WHO = f"whose own rows could grow to over {MAX_ROWS:,} in this query, or take as long"


def of_left_out(found: LeftOut) -> str:
    if not found.are_many:
        many = f"fewer than about {number(found.threshold)}" if found.threshold > 1 else "none"
        return f"People {_WHO}, are left out. A noisy count finds {many}."
    people = f"{number(found.people)} {'person' if found.people == 1 else 'people'}"
    return (
        f"This answer is unreliable and has no intervals: it leaves out about {people} {_WHO}. "
        "Filter or aggregate each side before it is joined, join on more columns, or use narrower "
        "windows."
    )
