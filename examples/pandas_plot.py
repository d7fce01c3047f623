"""Plot an answer with its error bars: run `dpsql demo` first, in the same folder.

Needs pandas, pyarrow and matplotlib.
"""

import dpsql

with dpsql.connect("dpsql-demo/dpsql.toml") as con, con.cursor() as cur:
    cur.execute(
        "SELECT month(day) AS month, SUM(total) AS revenue FROM orders GROUP BY 1 ORDER BY 1",
        epsilon=0.5,
    )
    sales = cur.df()
    sales[["low", "high"]] = [[float(end) for end in revenue] for _, revenue in cur.intervals]
print(sales.round())

bars = [[sales.revenue - sales.low, sales.high - sales.revenue]]
axes = sales.plot.bar(x="month", y="revenue", yerr=bars, capsize=4, rot=0, legend=False)
axes.set_title("Revenue by month, with 95% intervals")
axes.figure.savefig("revenue.png")
print("Wrote revenue.png.")
