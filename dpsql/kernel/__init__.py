"""The privacy kernel: all that stands between exact results and the rest of dpsql.

    rows = Rows(schema, sql, ...)                           # the check
    accountant = Accountant(ledger, ...)                    # the charge
    with private_table(accountant, rows, engine) as private:
        released = private.over(groups).measure(measurement)

A *statement* is SQL that bounds what one person contributes. A *measurement* runs one, takes its
sensitivity from that same bound, and draws through the accountant. Callers choose only numbers:
bounds, shares and priors. A wrong one costs accuracy, or stops the query. See docs/privacy.md.
"""
