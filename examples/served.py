"""Serve the demo shop, and query it as an analyst: run `dpsql demo` first, in the same folder.

Needs the extra `server`.
"""

import re
import secrets
import subprocess
import sys

import dpsql

DPSQL = [sys.executable, "-m", "dpsql", "-p", "dpsql-demo/dpsql.toml"]

# The owner gives an analyst a budget, and starts the server on any free port.
add = [*DPSQL, "token", "add", f"analyst-{secrets.token_hex(3)}", "--epsilon", "1"]
serve = [*DPSQL, "serve", "--port", "0"]
token = subprocess.check_output(add, text=True).strip()
with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
    try:
        said = ""
        while not (url := re.search(r"http://\S+", said)):
            said += server.stderr.readline() or sys.exit(said)

        # The analyst has the address and the token, and never sees a file.
        with dpsql.connect(url[0], token=token) as con, con.cursor() as cur:
            cur.execute("SELECT plan, COUNT(*) FROM people GROUP BY plan", epsilon=0.75)
            print(*cur, sep="\n")
            try:
                cur.execute("SELECT AVG(age) FROM people", epsilon=0.75)
            except dpsql.BudgetError as error:
                print(error)
    finally:
        server.terminate()
