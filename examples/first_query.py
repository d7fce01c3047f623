"""Ask one private question of the demo shop: run `dpsql demo` first, in the same folder."""

import dpsql

with dpsql.connect("dpsql-demo/dpsql.toml") as con, con.cursor() as cur:
    cur.execute(
        "SELECT status, AVG(total) FROM orders WHERE day >= ? GROUP BY status",
        ["2025-07-01"],
        epsilon=1,
    )
    for (status, mean), (_, (low, high)) in zip(cur, cur.intervals, strict=True):
        print(f"{status}: {mean:.2f} (95% interval {low:.2f} to {high:.2f})")
    print(*cur.notes, sep="\n")
    print(f"Charged {cur.cost}. Remaining: {con.budget().remaining}.")
