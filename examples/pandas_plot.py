"""Read a private answer into pandas: run `dpsql demo` first, in the same folder."""

import warnings

import pandas as pd

import dpsql

warnings.filterwarnings("ignore", "pandas only supports SQLAlchemy")

with dpsql.connect("dpsql-demo/dpsql.toml", epsilon=0.5) as con:
    people = pd.read_sql("SELECT country, plan, COUNT(*) AS n FROM people GROUP BY ALL", con)
print(people.pivot(index="country", columns="plan", values="n"))
