"""The note on how near a quantile or a median of buckets is."""

import math
import statistics
from fractions import Fraction

from dpsql.curator.known import Found, Ranked, Sampled
from dpsql.curator.notes.numbers import number
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.ruler import SECOND
from dpsql.privacy.statistic import Quantile, Statistic

_SMALL_BUCKET = 100  # people
_VISIBLE_STEP = 0.005


def of_quantile(quantile: Quantile, found: Found, tally: Tally) -> str:
    if isinstance(found, Sampled):
        return _of_buckets(quantile, found)
    return _of_rank(quantile, found, tally)


def _of_rank(quantile: Quantile, found: Ranked, tally: Tally) -> str:
    unit = "people" if tally.shape.of_people else "rows"
    error, fewest = (number(math.ceil(rows)) for rows in (found.aim.error, found.aim.fewest))
    if found.aim.error < 1:
        note = "the noise is too small to move its rank."
    elif quantile.extreme:
        note = (
            "the true extreme would reveal one person, so this is the value with about "
            f"{error} {unit} {'above' if quantile.place else 'below'} it."
        )
    else:
        note = f"its rank is usually within {error} {unit} of the true one."
    if found.step > tally.spacing.finest:
        note += f" Values are rounded to steps of {_length(found.step, tally)}."
    if found.aim.error >= 1:
        note += f" With fewer than about {fewest} {unit} it may be anywhere in the range."
    return note


def _of_buckets(quantile: Quantile, found: Sampled) -> str:
    plan, spread = found.design, quantile.of is Statistic.MAD
    note = "by sample-and-aggregate, "
    if plan.wanted == 1 or not plan.buckets:
        note += (
            "with all people in one bucket." if plan.buckets else "but there seems to be nobody."
        )
    else:
        most = max(plan.buckets.values())
        size = statistics.median(found.people[group] / n for group, n in plan.buckets.items())
        note += (
            f"this is a private median of its values in {'up to ' * (len(plan.buckets) > 1)}"
            f"{most:,} random bucket{'s' * (most > 1)} of about {max(round(size), 1):,} "
            f"{'people' if size >= 1.5 else 'person'}."
        )
        smallest = min(found.people[group] / n for group, n in plan.buckets.items())
        if smallest < (_SMALL_BUCKET / 2 if spread else _SMALL_BUCKET):
            note += f" Buckets as small as {max(round(smallest), 1)} bias it, and usually"
            note += " understate it." if spread else " understate it by far if tails are long."
        elif not spread:
            note += " Most buckets miss rare extreme values, so it understates long tails."
    if plan.step > _VISIBLE_STEP:
        note += f" It is rounded to steps of about {math.expm1(plan.step):.1%}"
        note += "." if spread else f", or {plan.step:.2g} near 0."
    if few := sum(n < plan.wanted for n in plan.buckets.values()):
        where = f"In {few:,} of the groups there" if len(plan.buckets) > 1 else "There"
        note += f" {where} are too few people for this ε, so it may be far off."
    return note


def _length(step: Fraction, tally: Tally) -> str:
    if not tally.spacing.days:
        return f"{float(step):g}"
    return f"{float(step):g} d" if step >= 1 else f"{float(step / SECOND):g} s"
