"""Fifty people with six events each, one with 3,000, and queries that multiply their rows."""

HEAVY = 7
TABLES = {
    "people": "SELECT i AS id, 20 + i AS age FROM range(50) t(i)",
    "events": f"""
        SELECT CASE WHEN i < 300 THEN i % 50 ELSE {HEAVY} END AS id, i AS event_id,
            (i * 7 % 1000)::INT AS x, (i // 100 % 2)::INT AS day, (i / 4)::DOUBLE AS ms,
            CASE WHEN i < 300 THEN 'buy' ELSE 'view' END AS kind, md5(i::VARCHAR) AS page
        FROM range(3300) t(i)""",
    "tags": """
        SELECT CASE WHEN i < 300 THEN i // 2 ELSE 301 END AS event_id, (i % 5)::INT AS weight
        FROM range(3300) t(i)""",
    "numbers": "SELECT i::INT AS n, 0 AS day FROM range(400) t(i)",
    "poll": "SELECT (i % 11)::INT AS mark FROM range(100) t(i)",
}
WITHOUT = TABLES | {
    **{name: f"FROM ({TABLES[name]}) WHERE id <> {HEAVY}" for name in ("people", "events")},
    "tags": f"FROM ({TABLES['tags']}) WHERE event_id < 300 AND event_id % 50 <> {HEAVY}",
}
POLICY = """
[tables.people]
source = "people.parquet"
unit = "id"
max_rows = 1
[tables.events]
source = "events.parquet"
unit = "id"
[tables.tags]
source = "tags.parquet"
unit = { via = "event_id", references = "events.event_id" }
[tables.numbers]
source = "numbers.parquet"
public = true
[tables.poll]
source = "poll.parquet"
one_row_per_person = true
"""

_LONG = "replace(lpad(page, 100, 'a'), 'a', 'aaaaaaaaaa')"
_WINDOW = "(SELECT {} OVER (PARTITION BY id {}) AS w FROM events) WHERE {}"

# What follows SELECT COUNT(*) FROM. Each is too much for the one person, and for nobody else.
MULTIPLYING = {
    "a self-join": "events a JOIN events b USING (id) WHERE a.x + b.x > 900",
    "three ways, through a CTE": """
        (WITH e AS (SELECT id, x FROM events JOIN people USING (id) WHERE age > 22)
        SELECT 1 FROM e a JOIN e b USING (id) JOIN e c USING (id) WHERE a.x + b.x > c.x)""",
    "on a further key": "events a JOIN events b USING (id, day)",
    "keys that only a third side shares": """
        events a, events b, events c WHERE a.id = b.id AND b.id = c.id
        AND a.event_id % 2000 = b.event_id % 2000 AND b.page = c.page""",
    "a left join": "events a LEFT JOIN events b ON a.id = b.id AND a.x < b.x",
    "a full join": "events a FULL JOIN events b ON a.id = b.id AND a.x < b.x",
    "children of one parent": "tags a JOIN tags b USING (event_id)",
    "children and their parent": """
        events JOIN tags a USING (event_id) JOIN tags b USING (event_id)""",
    "a public table": "events, numbers WHERE (x + n) % 7 = 1",
    "a public key that repeats": "events JOIN numbers ON numbers.day = events.day // 2",
    "a subquery on a public table": """
        events WHERE EXISTS (FROM numbers WHERE (x + n) % 1000 = 999)""",
    "EXISTS with an inequality": """
        events a WHERE EXISTS (FROM events b WHERE a.id = b.id AND a.x + b.x > 1500)""",
    "NOT EXISTS": "events a WHERE NOT EXISTS (FROM events b WHERE a.id = b.id AND a.x < b.x)",
    "a scalar subquery": """
        events a WHERE (SELECT COUNT(*) FROM events b WHERE a.id = b.id AND a.x < b.x) > 2""",
    "a lateral join": "events a, LATERAL (SELECT x FROM events WHERE id = a.id AND x < a.x)",
    "a union": """
        (SELECT id FROM events UNION ALL SELECT id FROM people) a JOIN events b USING (id)""",
    "pairs that are grouped and joined again": """
        (SELECT id, a.day FROM events a JOIN events b USING (id) GROUP BY ALL)
        JOIN events USING (id)""",
    "a sum of doubles over a window": _WINDOW.format("sum(ms)", "", "w > 200"),
    "a union of costly sides": f"""
        (SELECT id FROM events WHERE strpos({_LONG}, {_LONG} || 'a') = 0
        UNION ALL SELECT id FROM events WHERE strpos({_LONG}, {_LONG} || 'b') = 0)""",
    "a costly filter": f"events WHERE strpos({_LONG}, {_LONG} || 'a') = 0",
}
# These have no translation.
ON_DUCKDB = {
    "texts over a window": _WINDOW.format("string_agg(page)", "ORDER BY x", "len(w) > 99"),
    "a median over a frame": _WINDOW.format("median(x)", "ORDER BY x", "w > 99"),
    "a joined text that is joined back": """
        events JOIN (SELECT id, string_agg(page) AS s FROM events GROUP BY id) USING (id)
        WHERE contains(s, page)""",
}
