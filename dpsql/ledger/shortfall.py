"""Say why a budget cannot pay, and what can be done."""

import shlex

from dpsql.errors import BudgetError
from dpsql.privacy.accounting import Accounting, Budget, Cost


def too_dear(cost: Cost, budget: Budget, accounting: Accounting, why: str = "") -> BudgetError:
    left, zcdp = budget.remaining, accounting is Accounting.ZCDP
    if budget.spent.delta > budget.total.delta:
        way = (
            f"The policy's δ is below the {budget.spent.delta!r} that is already spent"
            f"{' or fixed for zCDP' if zcdp else ''}. No query fits until the owner raises it."
        )
    elif budget.spent.epsilon > budget.total.epsilon:
        way = (
            f"The policy's ε is below the {budget.spent.epsilon!r} that is already spent. No query "
            "fits until the owner raises it, but `dpsql history` still shows paid answers."
        )
    elif cost.delta > left.delta and left.epsilon:
        way = "Ask for less δ, or group by keys that are declared or listed, which need none."
    elif left.epsilon:
        way = f"Ask for less, as in  SET epsilon = {left.epsilon!r}"
    else:
        way = "Paid answers can still be shown again with `dpsql history`."
    if zcdp and 0 < left.epsilon < cost.epsilon:
        way = f"Under zCDP that ε pays for one query, or about four at half of it.\n{way}"
    return BudgetError(
        f"The budget cannot pay for this query. It costs {cost}; what remains is "
        f"ε = {left.epsilon:.10g}, δ = {left.delta:.10g}{why}.\n{way}\nNothing was charged."
    )


def overdrawn(name: str, budget: Budget) -> BudgetError:
    """For an analyst under zCDP whose budget was given with no δ, now or at first."""
    why = (
        f"Under zCDP your queries amount to {budget.spent}, which is over your {budget.total}."
        if budget.total.delta
        else "Your budget has no δ. Under zCDP it needs one, as a query can get Gaussian noise."
    )
    name = shlex.quote(name)
    return BudgetError(
        f"The budget cannot pay for this query. {why}\nThe owner can run `dpsql token revoke "
        f"{name}` and then `dpsql token add {name} --epsilon E`, which keeps your history.\n"
        "Nothing was charged."
    )
