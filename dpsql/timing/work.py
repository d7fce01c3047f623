"""The units in which work is counted, and what each costs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto


class Unit(Enum):
    # In Python
    SPAN = auto()  # once, for the pauses of a busy machine
    STATEMENT = auto()
    NODE = auto()  # of a statement's tree, which is copied, printed and planned
    CELL = auto()  # a value that goes between Python and the engine
    DRAW = auto()  # of Laplace or Gaussian noise
    CHOICE = auto()  # a noisy max
    SCORE = auto()  # a candidate in one
    # In the engine
    READ = auto()  # a value read from a source
    CHARACTER = auto()  # of a text that is read, or that a function passes over
    OPERATION = auto()  # on one row, such as an addition
    KEPT = auto()  # a value written to a hash table or a temporary one
    HASHED = auto()  # a key that is looked up in a hash table, or an aggregate updated there
    MISS = auto()  # a look-up in a table that is too large for the processor's caches
    SORTED = auto()  # a value in a sort or a window


IN_PYTHON = frozenset(list(Unit)[: list(Unit).index(Unit.READ)])
Work = defaultdict[Unit, float]

# Seconds on the reference machine of `machine.py`, with their margin, as fitted by
# benchmarks/studies/allowances.py.
SECONDS = {
    Unit.SPAN: 40e-3,
    Unit.STATEMENT: 15e-3,
    Unit.NODE: 80e-6,
    Unit.CELL: 2e-6,
    Unit.DRAW: 70e-6,
    Unit.CHOICE: 1e-3,
    Unit.SCORE: 4e-6,
    Unit.READ: 10e-9,
    Unit.CHARACTER: 1e-9,
    Unit.OPERATION: 2e-9,
    Unit.KEPT: 15e-9,
    Unit.HASHED: 8e-9,
    Unit.MISS: 40e-9,
    Unit.SORTED: 80e-9,
}


@dataclass(frozen=True)
class Slowness:
    """How many times as long as on DuckDB each kind of work takes, and what is added to it."""

    python: float = 1
    engine: float = 1
    statement: float = 0  # seconds


ENGINES: Mapping[str, Slowness] = {
    "DuckDB": Slowness(),
    "PostgreSQL": Slowness(python=3, engine=30, statement=0.05),
    "Spark": Slowness(python=3, engine=20, statement=4),
}


def no_work() -> Work:
    return defaultdict(float)
