"""The measurements of quantiles: noisy maxima over the weight that lies below each candidate.

The rank sought in a group is q × the group's exact weight, plus a public shift, where q is
pivot / PARTS. A person of weight w there moves each score by at most max(q, 1 − q) × w either way.
Their weights in all groups add up to the L1 bound at most, so one draw covers all groups.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from sqlglot import exp

from dpsql.kernel import rows
from dpsql.kernel.accountant import Accountant
from dpsql.kernel.contributions import adds_one_row
from dpsql.kernel.exact import Measurement, Reader
from dpsql.kernel.faults import require
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.rows import GROUP, PERSON, Rows, grouped, with_steps
from dpsql.kernel.terms import slot
from dpsql.kernel.vectors import Bounds, Vector, grids, slots
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import Expr, call, cast, named, select, template

PARTS = 100  # scores are counted in this many parts of a grid step
RINGS_PER_OCTAVE = 3  # a value d marks from the centre is in ring ±ceil(this × log2(d + 1))
# Each radius in marks, with the outermost ring that it holds.
RADII = list(
    {int(2 ** (n / RINGS_PER_OCTAVE)) - 1: n for n in range(56 * RINGS_PER_OCTAVE)}.items()
)

_FARTHEST = 2**60  # of any mark, so that no difference of two overflows
_MARK = exp.column("mark")
_BUCKET = f"""CASE WHEN $rings THEN sign($mark - start)
        * CAST(ceil({RINGS_PER_OCTAVE} * log2(abs($mark - start) + 1)) AS BIGINT)
    WHEN $mark < start THEN -1
    ELSE least((CAST($mark AS BIGINT) - start) // $width, $buckets) END"""

_Weights = Mapping[int, int]  # of one group, by bucket or ring


@dataclass(frozen=True)
class Candidates:
    """A value's mark is round(value × density), clipped to first..last."""

    density: float
    first: int
    last: int


@dataclass(frozen=True)
class Probe:
    """The search for one rank in some groups."""

    pivot: int
    shifts: Mapping[int, int]  # by group
    epsilon: Fraction  # for one measurement


def band(pivot: int) -> int:
    """The width of the band in which one step of weight moves a group's scores."""
    return 2 * max(pivot, PARTS - pivot)


def windows(probes: Sequence[Probe] = (), starts: Sequence[Mapping[int, int]] = ()) -> Data:
    """The table that comes with the statement. It has a probe's group once."""
    cells = [(n, group) for n, probe in enumerate(probes) for group in probe.shifts]
    columns = [
        DataColumn("probe", "INTEGER", [n for n, _ in cells]),
        DataColumn("group_id", "INTEGER", [group for _, group in cells]),
        DataColumn("start", "BIGINT", [starts[n][group] for n, group in cells]),
        DataColumn("upper", "BOOLEAN", [probes[n].pivot > 0 for n, _ in cells]),
    ]
    return Data("windows", columns)


@dataclass(frozen=True, eq=False)
class Marks:
    """A probe's number, a group's, a bucket's and its weight.

    A row weighs what it does in the vector's count. So, for each probe, a person adds at most the
    L1 bound in all. For MIN and MAX only a person's extreme row in each group is weighed.
    """

    rows: Rows
    number: int
    vector: Vector

    def __post_init__(self) -> None:
        shape, person = self.vector.shape, self.rows.person
        is_bounded = person if self.vector.scaled else adds_one_row(self.rows, shape)
        require(is_bounded, "a person's rows were to be added up with no bound")
        require(shape.ranked and (person or not shape.of_people), "ranks were of the wrong shape")

    @frozen_sql
    def template(self) -> Expr:
        x, vector, limit = exp.column("value"), self.vector, slot("limit", self.number)
        on_grid = template("$x * $density", x=rows.number(vector.values[0]))
        mark = template(rows.CLIP, x=x, low=template("$first"), high=template("$last"))
        steps = {
            "input": self.rows.input({x.name: on_grid}),
            "clipped": self.rows.placed([named(mark, _MARK.name)]),
        }
        ends: list[Expr] = [_MARK.copy()]
        mark = _MARK
        if vector.shape.of_people:
            ends = [named(call(end, _MARK), f"{end}_mark") for end in ("min", "max")]
            mark = template("CASE WHEN upper THEN max_mark ELSE min_mark END")
        marked = select([*self.rows.person_column, GROUP.copy(), *ends], "clipped")
        marked = marked.where(template("NOT mark IS NULL"))
        steps["marked"] = grouped(marked) if vector.shape.of_people else marked

        row = cast(slot("row", self.number), "BIGINT")
        down = template(rows.SCALE_DOWN, term=row, total=exp.column("total"), limit=limit)
        weight = named(call("sum", down if vector.scaled else row), "weight")
        bucket = named(template(_BUCKET, mark=mark), "bucket")
        query = grouped(select([exp.column("probe"), GROUP.copy(), bucket, weight], "marked"))
        if not vector.scaled:
            return with_steps(query.join(windows().name, using=[GROUP.name]), **steps)
        total = call("sum", row)
        heavy = select([PERSON.copy(), named(total, "total")], "marked").group_by(PERSON.name)
        steps["heavy"] = heavy.having(exp.GT(this=total, expression=limit))
        query = query.join("heavy", using=[PERSON.name], join_type="left")
        query = query.join(windows().name, using=[GROUP.name])
        return rows.read_once(with_steps(query, **steps), "marked", "heavy", shared=True)


@dataclass(frozen=True)
class _Search:
    marks: Marks
    bounds: Bounds
    candidates: Candidates
    probes: Sequence[Probe]
    starts: Sequence[Mapping[int, int]]  # a mark for each probe in each of its groups

    def sensitivity(self, probe: Probe) -> int:
        return band(probe.pivot) * grids(self.marks.vector, self.bounds)[0].l1

    def weights(self, read: Reader, **layout: int) -> Mapping[tuple[int, int], _Weights]:
        """By probe and group."""
        n, ends = self.marks.number, self.candidates
        used = [ends.first, ends.last, *(at for each in self.starts for at in each.values())]
        require(max(map(abs, used)) <= _FARTHEST, "a grid was too fine for 64 bits")
        numbers = slots({n: self.marks.vector}, {n: self.bounds}) | vars(ends) | layout
        weights: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        table = windows(self.probes, self.starts)
        for probe, group, bucket, weight in read(self.marks.template, numbers, table):
            weights[probe, group][bucket] = weight
        return weights


@dataclass(frozen=True)
class ChooseBuckets(_Search, Measurement[list[dict[int, int]]]):
    """For each probe and group, the first mark of a bucket near the rank (Smith).

    Each window is cut into buckets of `width` marks from its start. ε-DP for each probe.
    """

    width: int
    buckets: int

    def release(self, read: Reader, draw: Accountant) -> list[dict[int, int]]:
        require(self.width >= 1, "a bucket had no width")
        weights, found = self.weights(read, rings=False, width=self.width, buckets=self.buckets), []
        for n, (probe, starts) in enumerate(zip(self.probes, self.starts, strict=True)):
            each = (
                bucket_scores(weights[n, group], self._size(starts[group]), probe.pivot, shift)
                for group, shift in probe.shifts.items()
            )
            chosen = draw.noisy_max_each(each, self.sensitivity(probe), probe.epsilon)
            pairs = zip(probe.shifts, chosen, strict=True)
            found.append({group: starts[group] + i * self.width for group, i in pairs})
        return found

    def _size(self, start: int) -> int:
        return min(self.buckets, (self.candidates.last - start) // self.width + 1)


def bucket_scores(weights: _Weights, buckets: int, pivot: int, shift: int) -> list[int]:
    """Minus the weight between each bucket and the rank. Bucket −1 is all below the window."""
    past = PARTS * weights.get(-1, 0) - pivot * sum(weights.values()) - shift
    found = []
    for bucket in range(buckets):
        below, past = past, past + PARTS * weights.get(bucket, 0)
        found.append(-max(below, -past, 0))
    return found


@dataclass(frozen=True)
class Reach:
    """A radius is long enough if it passes the rank by the margin on each side that is bounded."""

    sides: Mapping[int, tuple[bool, bool]]  # by group, whether below and above are bounded
    margin: int
    prior: int  # by which each radius is favoured over the one inside it


@dataclass(frozen=True)
class ChooseRadii(_Search, Measurement[list[dict[int, int]]]):
    """For each probe and group, about the least radius around its start that is long enough.

    ε-DP for each probe.
    """

    reaches: Sequence[Reach]

    def release(self, read: Reader, draw: Accountant) -> list[dict[int, int]]:
        weights, found = self.weights(read, rings=True, width=1, buckets=1), []
        for n, (probe, reach) in enumerate(zip(self.probes, self.reaches, strict=True)):
            each = (
                radius_scores(weights[n, group], probe, reach, group, self._room(n, group))
                for group in probe.shifts
            )
            chosen = draw.noisy_max_each(each, self.sensitivity(probe), probe.epsilon)
            found.append({g: RADII[i][0] for g, i in zip(probe.shifts, chosen, strict=True)})
        return found

    def _room(self, n: int, group: int) -> tuple[int, int]:
        centre = self.starts[n][group]
        return centre - self.candidates.first, self.candidates.last - centre


def radius_scores(
    weights: _Weights, probe: Probe, reach: Reach, group: int, room: tuple[int, int]
) -> list[int]:
    """Minus the weight by which a radius is too short, or the one inside it is long enough.

    `room` is the marks to each end of the range. A side that reaches its end is never too short,
    and the last radius reaches both. Hence the best score is always 0, before the prior.
    """
    rank, spare = probe.pivot * sum(weights.values()) + probe.shifts[group], []
    below, above = reach.sides[group]
    for radius, ring in RADII:
        sides = []
        if below and radius < room[0]:
            sides.append(rank - PARTS * sum(w for at, w in weights.items() if at < -ring))
        if above and radius < room[1]:
            sides.append(PARTS * sum(w for at, w in weights.items() if at <= ring) - rank)
        if not sides:
            break
        spare.append(min(sides) - reach.margin)
    pairs = enumerate(zip([0, *spare], [*spare, 0], strict=True))
    return [i * reach.prior - max(inner, -own, 0) for i, (inner, own) in pairs]
