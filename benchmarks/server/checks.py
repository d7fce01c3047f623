"""What must hold after a run. Each check yields a sentence for each way in which it does not."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.server.records import (
    ANSWERED,
    LOST,
    NO_BUDGET,
    UNANSWERED,
    Charge,
    Outcome,
    Run,
    Waited,
    added,
)

MOST_LATENCY = 1.5  # times that in process, of a server that does not wait
MOST_WAITING = 3  # the same for TPC-H, on one that does


def failures(run: Run) -> list[str]:
    checks = (_statuses, _cut_off, _sums, _entries, _overdrawn, _refusals, _repeats, _was_a_test)
    return [failure for check in checks for failure in check(run)]


def slowness(ratio: float) -> list[str]:
    said = f"The median latency is {ratio:.2f} times that in process, and may be {MOST_LATENCY}."
    return [said] if ratio > MOST_LATENCY else []


def waiting(found: Waited, *, judges_time: bool) -> Iterator[str]:
    where = f"TPC-H at scale {found.scale:g}, {found.analysts} at once"
    if not found.paid:
        yield f"{where}: no query was charged, so none could overrun."
    if found.incidents:
        yield f"{where}: incidents were recorded: {found.incidents}."
    if found.errors:
        yield f"{where}: queries failed: {len(found.errors)}. The first: {found.errors[0]}"
    if judges_time and found.mean and found.mean.ratio > MOST_WAITING:
        yield f"{where}: {found.mean.ratio:.2f} times as long as in process, over {MOST_WAITING}."


def refusals(run: Run) -> Counter[str]:
    """The 402s, by the budget that cannot pay at the end: "own", "total" or "neither"."""
    spent = {name: run.books.charged(name) for name in run.budgets.analysts}
    by_all = run.books.charged()

    def short(outcome: Outcome) -> str:
        name, price = outcome.query.analyst, outcome.query.price
        if not (spent[name] + price).fits(run.budgets.analysts[name]):
            return "own"
        return "neither" if (by_all + price).fits(run.budgets.total) else "total"

    return Counter(map(short, run.ending(NO_BUDGET)))


def _statuses(run: Run) -> Iterator[str]:
    expected = (ANSWERED, NO_BUDGET, UNANSWERED)
    others = [each for each in (*run.outcomes, *run.repeats) if each.status not in expected]
    for status in sorted({each.status for each in others}):
        alike = [each for each in others if each.status == status]
        yield f"Status {status} ended {_some(alike)}: {alike[0].message}"
    if not run.kills and (lost := run.statuses().count(LOST)):
        yield f"Connections were lost with no kill: {lost:,}."


def _cut_off(run: Run) -> Iterator[str]:
    """Only a kill may leave a charge unanswered, and only that of a query then running."""
    unanswered = run.ending(UNANSWERED)
    if len(unanswered) > (most := run.clients * run.kills):
        yield f"409 ended {_some(unanswered)}, and the kills explain at most {most}."
    paid_before = [each for each in run.outcomes if each.status == UNANSWERED or each.replayed]
    if unexplained := [each for each in paid_before if LOST not in each.statuses]:
        yield f"With no connection lost, an earlier charge was found for {_some(unexplained)}."


def _sums(run: Run) -> Iterator[str]:
    paid = _paid(run)
    for name, stated in [(None, run.books.spent), *run.books.spent_by.items()]:
        told = added(each.cost for each in paid if name in (None, each.query.analyst))
        for what, amount in (("entries", run.books.charged(name)), ("running totals", stated)):
            if amount != told:
                whose = name or "all analysts"
                yield f"For {whose}, the ledger's {what} come to {amount}, the replies to {told}."


def _entries(run: Run) -> Iterator[str]:
    """Sums can agree by errors that cancel, so each reply must also have an entry of its own."""
    told = Counter(
        Charge(each.query.analyst, each.query.key, each.cost, each.status == ANSWERED)
        for each in _paid(run)
    )
    held = Counter(run.books.charges)
    if extra := list((held - told).elements()):
        yield f"Entries that match no reply: {len(extra):,}, first that of {extra[0].key}."
    if missing := list((told - held).elements()):
        yield f"Replies that match no entry: {len(missing):,}, first that to {missing[0].key}."
    if mispriced := [each for each in _paid(run) if each.cost != each.query.price]:
        yield f"The cost was not the one asked for in {_some(mispriced)}."


def _overdrawn(run: Run) -> Iterator[str]:
    for name, budget in [(None, run.budgets.total), *run.budgets.analysts.items()]:
        if not (spent := run.books.charged(name)).fits(budget):
            yield f"The budget of {name or 'all analysts'} is overdrawn: {spent} out of {budget}."


def _refusals(run: Run) -> Iterator[str]:
    """Nothing is refunded, so what did not fit during the run cannot fit at its end."""
    if needless := refusals(run)["neither"]:
        yield f"Queries that got 402 though both budgets can pay: {needless:,}."


def _repeats(run: Run) -> Iterator[str]:
    first = {each.query: (each.status, each.rows, each.cost) for each in run.outcomes}
    if other := [r for r in run.repeats if (r.status, r.rows, r.cost) != first[r.query]]:
        yield f"The same key got another reply for {_some(other)}."
    if unmarked := [r for r in run.repeats if r.status == ANSWERED and not r.replayed]:
        yield f"The second answer was not marked as replayed for {_some(unmarked)}."
    if run.books_after_repeats != run.books:
        yield "Sending keys again changed the ledger."


def _was_a_test(run: Run) -> Iterator[str]:
    """A run in which the other checks could not have failed shows nothing."""
    short = refusals(run)
    needed = {
        "no analyst's own budget ran out": short["own"],
        "the total did not run out": short["total"],
        "no δ was spent": run.books.charged().delta,
        "most queries got 402": 2 * short.total() <= len(run.outcomes),
        "no key was sent again": run.repeats,
        "no client noticed a kill": not run.kills or LOST in run.statuses(),
    }
    yield from (f"The run shows too little: {lack}." for lack, met in needed.items() if not met)


def _paid(run: Run) -> list[Outcome]:
    return run.ending(ANSWERED) + run.ending(UNANSWERED)


def _some(outcomes: list[Outcome]) -> str:
    more = f" and {len(outcomes) - 1:,} more" if outcomes[1:] else ""
    return outcomes[0].query.key + more
