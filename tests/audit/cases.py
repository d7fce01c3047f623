"""Random policies, tables and hostile queries over the bookshop's schema, all fixed by a seed.

PYTHONPATH=tests python -m audit.cases [--count 200] [--seed 0] replays many of them.
"""

import argparse
import datetime as dt
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import duckdb
from differential import world as bookshop
from differential.queries import generate

from dpsql.audit.copies import neighbours
from dpsql.audit.people import People
from dpsql.audit.replay import replay
from dpsql.audit.values import mentioned_in
from dpsql.errors import RefusedError
from dpsql.policy.load import from_entries
from dpsql.policy.schema import fit
from dpsql.privacy.accounting import Cost

QUERIES_PER_CASE = 10
PRIVACY_UNITS = {
    "people": {"unit": "person_id"},
    "orders": {"unit": "person_id"},
    "visits": {"unit": "person_id"},
    "lines": {"unit": {"via": "order_id", "references": "orders.order_id"}},
    "refunds": {"unit": {"via": "line_id", "references": "lines.line_id"}},
    "ballots": {"one_row_per_person": True},
}
COLUMNS = {c.name: c for t in (bookshop.PRIVATE | bookshop.ANONYMOUS).values() for c in t}
TYPES = {
    "id": ["BIGINT", "BIGINT", "INTEGER", "SMALLINT", "UBIGINT", "HUGEINT", "DOUBLE"],
    "number": ["DOUBLE", "DOUBLE", "FLOAT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL(38,2)"],
    "date": ["DATE", "DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"],
}
# Each can fail or give NaN on a hostile row, and keeps the kind of its column.
RISKS = {
    "number": [
        *("({0} * {0} * {0})", "(1 / {0})", "(7 // ({0} - 3))", "ln({0})", "sqrt({0} - 2)"),
        *("exp({0})", "{0}::TINYINT", "{0}::VARCHAR::DOUBLE", "{0}::DECIMAL(4, 1)", "abs({0})"),
        "coalesce({0}, 'nan'::DOUBLE)",
    ],
    "text": ["{0}::INT::VARCHAR", "chr(ascii({0}) * 9)", "{0}::DATE::VARCHAR", "({0} || '1')"],
    "date": ["({0} + INTERVAL 900 YEARS)", "{0}::TIMESTAMP_NS", "last_day({0})", "{0}::DATE"],
}
# Aggregates that plain DuckDB is no oracle for, so that the generator leaves them out.
OTHERS = {"MEDIAN": ["MODE", "mad"], "STDDEV_POP": ["skewness"], "VAR_SAMP": ["kurtosis", "MODE"]}
TOP_K = [
    "SELECT {key} FROM {table} GROUP BY 1 ORDER BY {score} DESC LIMIT {places}",
    "SELECT {key}, AVG({x}) FROM {table} GROUP BY 1 ORDER BY {score} DESC LIMIT {places}",
    "SELECT {key}, MODE({x}) FROM {table} GROUP BY 1",
    "SELECT {key}, skewness({x}), mad({x}) FROM {table} GROUP BY 1",
    "SELECT {x}, {key}, {score} FROM {table} GROUP BY ALL",
    "SELECT round({x}), {key} FROM {table} GROUP BY ALL",
]


def random_schema(dice, types=TYPES):
    found = {}
    with duckdb.connect() as db:
        for name, query in bookshop.tables(0).items():
            rows = db.sql(query)
            found[name] = dict(zip(rows.columns, map(str, rows.types), strict=True))
    tables = {name: {"source": name, **PRIVACY_UNITS.get(name, {"public": True})} for name in found}
    for name, privacy_unit in PRIVACY_UNITS.items():
        if "unit" in privacy_unit and (most := dice.choice([None, None, 1, 3, 30, 10**6])):
            tables[name]["max_rows"] = most
        columns = [COLUMNS[each] for each in found[name]]
        tables[name]["columns"] = {c.name: _declared(dice, c) for c in columns}
        for column in columns:
            if column.kind in types and dice.random() < 0.4:
                found[name][column.name] = dice.choice(types[column.kind])
    budget = {"epsilon": 1, "delta": 0.1, "accounting": dice.choice(["basic", "basic", "zcdp"])}
    policy = from_entries({"budget": budget, "tables": tables}, Path("dpsql.toml"))
    return policy, fit(policy, found)


def _declared(dice, column):
    options = {
        "number": [{"min": 0, "max": column.size}, {"min": -3, "max": 4}, {"min": 1}],
        "text": [{"values": list(column.words)}],
        "date": [{"min": dt.date(2025, 1, 1), "max": dt.date(2025, 4, 30)}],
    }
    chosen = dice.choice([{}, *options.get(column.kind, [])])
    return chosen | ({"nullable": True} if dice.random() < 0.3 else {})


def hostile_query(dice):
    if dice.random() < 0.2:
        table, columns = dice.choice(list((bookshop.PRIVATE | bookshop.ANONYMOUS).items()))
        x = dice.choice([c.name for c in columns if c.kind == "number"])
        sql = dice.choice(TOP_K).format(
            table=table,
            x=x,
            key=dice.choice([c.name for c in columns if c.link not in ("person", "order", "line")]),
            score=dice.choice(["COUNT(*)", f"SUM(abs({x}))", f"COUNT({x})"]),
            places=dice.randint(1, 4),
        )
    else:
        sql = generate(dice.randrange(10**9)).sql
    sql = re.sub(
        rf"\b({'|'.join(OTHERS)})\(", lambda m: dice.choice([m[1], *OTHERS[m[1]]]) + "(", sql
    )
    risky = {
        name: dice.choice(RISKS[column.kind])
        for name, column in COLUMNS.items()
        if column.kind in RISKS and dice.random() < 0.4
    }
    # The same column changes in the same way everywhere, so that GROUP BY still names its keys.
    return re.sub(r"\b(?:t\d+\.)?(\w+)\b", lambda m: risky.get(m[1], "{0}").format(m[0]), sql)


def replays(seed, people=2, types=TYPES, engine=None):
    """Each query of a case that is not refused, with what its replay found."""
    dice = random.Random(seed)
    policy, schema = random_schema(dice, types)
    queries = [hostile_query(dice) for _ in range(QUERIES_PER_CASE)]
    made = People(schema, mentioned_in(filter(_parses, queries)), seed)
    with neighbours(policy, schema, made, dice.sample(made.manners, people), engine) as tables:
        for query in queries:
            requested = Cost(dice.choice([0.01, 1, 3, 10, 30, 100, 3000, 1e6]), 1e-6)
            found = replay(query, requested, tables, removing=dice.random() < 0.25)
            if not isinstance(found.first.outcome, RefusedError) or found.faults:
                yield f"seed {seed}, {requested}: {query}", found


def faults_of(found):
    """On made-up tables a query has no reason to fail at all."""
    failed = isinstance(found.first.outcome, Exception)
    return found.faults + [str(found.first.outcome)] * failed


def _parses(query):
    try:
        return mentioned_in([query]) is not None
    except RefusedError:
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=200, help="policies, with ten queries each")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    options, seen, start = parser.parse_args(), Counter(), time.monotonic()
    for seed in range(options.seed, options.seed + options.count):
        for case, found in replays(seed, people=3):
            seen.update({"replayed": 1, "moved": found.moved > 0, "faulty": bool(faults_of(found))})
            seen.update({str(draw.mechanism) for draw in found.first.draws})
            for fault in faults_of(found):
                print(f"{case}\n    {fault}", flush=True)
    print(f"{time.monotonic() - start:.0f} s: {dict(seen)}")
    return bool(seen["faulty"])


if __name__ == "__main__":
    sys.exit(main())
