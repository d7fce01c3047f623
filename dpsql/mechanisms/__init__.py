"""The mechanisms that a plan is made of, one module each.

A module's `plan` takes what it serves from a `Draft`, and adds a `Mechanism`. Its `run` asks the
kernel for measurements and sees only what those release, so a fault here costs accuracy or stops
the query, and cannot leak. `rewrite/tables.py` lists the modules in the order in which they plan.
"""
