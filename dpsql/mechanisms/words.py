"""How notes and EXPLAIN write numbers."""

from fractions import Fraction


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


def share(epsilon: Fraction) -> str:
    return f"ε = {float(epsilon):.4g}"
