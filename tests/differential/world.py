"""A small random bookshop. Its rows keep to the policy, so plain DuckDB is the oracle."""

from differential.model import Column
from support import build

# {n} is a whole number under a billion, drawn afresh for each row and each place where it stands.
# Doubles are multiples of ¼, so their sums do not depend on the order of adding.
_ROWS = {
    "people": """
        SELECT i AS person_id, (18 + {n} % 60)::INT AS age,
            ['new', 'regular', 'regular', 'staff'][1 + {n} % 4] AS tier,
            ['Bern', 'Łódź', 'Val d''Or', 'Cork', NULL][1 + {n} % 5] AS town,
            CASE WHEN {n} % 8 > 0 THEN ({n} % 4)::INT END AS zone_id,
            CASE WHEN {n} % 7 > 0 THEN {n} % 400 / 4 - 30 END AS credit,
            DATE '2025-01-01' + ({n} % 120)::INT AS joined, {n} % 3 = 0 AS member
        FROM range(150) t(i)""",
    "orders": """
        SELECT i AS order_id, {n} % 125 AS person_id,
            ['sent', 'sent', 'held', 'lost'][1 + {n} % 4] AS state,
            DATE '2025-01-01' + ({n} % 40 * 3)::INT AS placed,
            CASE WHEN {n} % 10 > 0 THEN ({n} % 160 / 2)::DECIMAL(9, 2) END AS amount
        FROM range(330) t(i)""",
    "visits": """
        SELECT (20 + {n} % 125)::SMALLINT AS person_id,
            ['app', 'web', 'web', NULL][1 + {n} % 4] AS channel,
            CASE WHEN i % 70 = 0 THEN 'rare' || i ELSE 'shelf' || {n} % 4 END AS shelf,
            CASE WHEN {n} % 9 > 0 THEN {n} % 80 / 4 END AS minutes,
            TIMESTAMP '2025-01-01' + to_hours({n} % 30 * 91) AS seen
        FROM range(340) t(i), range(2) twice(j) WHERE j = 0 OR i % 9 = 0""",
    "lines": """
        SELECT i AS line_id, {n} % 310 AS order_id, ({n} % 10)::INT AS book_id,
            (1 + {n} % 6)::INT AS copies, CASE WHEN {n} % 6 > 0 THEN {n} % 120 / 4 END AS paid
        FROM range(560) t(i)""",
    "refunds": """
        SELECT {n} % 560 AS line_id, ['late', 'torn', 'wrong'][1 + {n} % 3] AS reason,
            ({n} % 40 / 2)::DECIMAL(6, 1) AS refunded
        FROM range(300) t(i)""",
    "ballots": """
        SELECT ({n} % 6)::INT AS stars, ['yes', 'no'][1 + {n} % 2] AS again,
            CASE WHEN {n} % 8 > 0 THEN {n} % 200 / 4 END AS wait, ({n} % 12)::INT AS book_id
        FROM range(200) t(i)""",
    "books": """
        SELECT i::INT AS book_id, 'book ' || i AS title,
            ['crime', 'poetry', 'travel', NULL][1 + i % 4] AS genre,
            (5 + {n} % 40 / 2)::DECIMAL(6, 2) AS price, (i % 3)::INT AS zone_id
        FROM range(1, 13) t(i)""",
    "zones": """
        SELECT i::INT AS zone_id, ['east', 'west', 'west', 'isles', 'hills'][1 + i] AS area,
            {n} % 32 / 4 AS postage
        FROM range(5) t(i)""",
    "awards": """
        SELECT (1 + {n} % 8)::BIGINT AS book_id, ['gold', 'silver'][1 + i % 2] AS medal,
            ({n} % 10)::INT AS votes
        FROM range(11) t(i)""",
}
POLICY = """
[tables.people]
source = "people.parquet"
unit = "person_id"
max_rows = 1
columns.age = { min = 0, max = 100 }
columns.tier = { values = ["new", "regular", "staff", "barred"] }
columns.joined = { min = 2025-01-01, max = 2025-06-30 }

[tables.orders]
source = "orders.parquet"
unit = "person_id"
columns.state = { values = ["sent", "held", "lost"] }
columns.placed = { min = 2025-01-01, max = 2025-04-30 }

[tables.visits]
source = "visits.parquet"
unit = "person_id"
max_rows = 30
columns.channel = { values = ["app", "web", "phone"], nullable = true }
columns.minutes = { min = 0, max = 20, nullable = true }

[tables.lines]
source = "lines.parquet"
unit = { via = "order_id", references = "orders.order_id" }
columns.copies = { min = 1, max = 6 }

[tables.refunds]
source = "refunds.parquet"
unit = { via = "line_id", references = "lines.line_id" }
columns.refunded = { min = 0, max = 20 }

[tables.ballots]
source = "ballots.parquet"
one_row_per_person = true
columns.stars = { min = 0, max = 5 }
columns.again = { values = ["yes", "no"] }
""" + "".join(
    f'\n[tables.{name}]\nsource = "{name}.parquet"\npublic = true\n'
    for name in ("books", "zones", "awards")
)


def _id(name):
    return Column(f"{name}_id", "id", link=name)


def _number(name, size):
    return Column(name, "number", size=size)


def _text(name, *words, listed=True):
    return Column(name, "text", words=words, listed=listed)


PERSON, ORDER, LINE, BOOK, ZONE = map(_id, ("person", "order", "line", "book", "zone"))
PRIVATE = {
    "people": (
        *(PERSON, ZONE, _number("age", 80), _number("credit", 70)),
        _text("tier", "new", "regular", "staff"),
        _text("town", "Bern", "Łódź", "Val d'Or", listed=False),
        *(Column("joined", "date"), Column("member", "flag", listed=True)),
    ),
    "orders": (
        *(PERSON, ORDER, _number("amount", 80), Column("placed", "date")),
        _text("state", "sent", "held", "lost"),
    ),
    "visits": (
        *(PERSON, _number("minutes", 20), Column("seen", "date")),
        _text("channel", "app", "web"),
        _text("shelf", "shelf0", "shelf1", "shelf3", listed=False),
    ),
    "lines": (ORDER, LINE, BOOK, _number("copies", 6), _number("paid", 30)),
    "refunds": (LINE, _number("refunded", 20), _text("reason", "late", "torn", listed=False)),
}
ANONYMOUS = {
    "ballots": (BOOK, _number("stars", 5), _number("wait", 50), _text("again", "yes", "no")),
}
PUBLIC = {
    "books": (
        *(BOOK, ZONE, _number("price", 25), _text("title", "book 1", "book 4", "book 11")),
        _text("genre", "crime", "poetry", "travel"),
    ),
    "zones": (ZONE, _number("postage", 8), _text("area", "east", "west", "isles")),
    "awards": (BOOK, _number("votes", 10), _text("medal", "gold", "silver")),
}


def tables(seed):
    """Each table's name, and the query that makes its rows."""
    made = {}
    for name, template in _ROWS.items():
        first, *rest = template.split("{n}")
        made[name] = first + "".join(
            f"(md5_number_lower('{seed} {name} {place} ' || i) % 1000000000)::BIGINT{text}"
            for place, text in enumerate(rest)
        )
    return made


def bookshop(folder, seed, server=None):
    return build(folder, tables(seed), POLICY, server=server)
