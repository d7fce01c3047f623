"""Split a query's cost among its noisy tables."""

from dpsql.analysis.analyse import Analysis
from dpsql.analysis.relations import Public, Released
from dpsql.privacy.accounting import Cost, exact
from dpsql.rewrite.intervals import add_intervals
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.steps import (
    SelectGroups,
)
from dpsql.rewrite.tables import noisy_table


def plan(analysis: Analysis, offer: Cost) -> Plan:
    """The plan for a query that may spend `offer`. Its δ is spent only to select groups."""
    match analysis.relation:
        case Public(query, tables):
            return Plan(Cost(0.0), (), tables, (), query, analysis.names, ())
        case Released(query, aggregations):
            epsilon, delta = (exact(x) / len(aggregations) for x in (offer.epsilon, offer.delta))
            noisy = tuple(noisy_table(each, epsilon, delta) for each in aggregations)
            rounds = [step for table in noisy for step in table.rounds]
            selects = any(isinstance(step, SelectGroups) for step in rounds)
            cost = Cost(offer.epsilon, offer.delta if selects else 0.0)
            sources = tuple(name for each in aggregations for name in each.source.sources)
            values = {output.field.name for table in noisy for output in table.outputs}
            release, with_intervals = add_intervals(query, values)
            return Plan(cost, sources, (), noisy, release, analysis.names, with_intervals)
