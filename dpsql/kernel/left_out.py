"""The measurement of how many people are left out of some private rows.

A person's own rows decide whether they are left out. One who is moves this count and no other
measurement of these rows; one who is not leaves it alone. So the count and the others may spend the
same ε (parallel composition: McSherry, DOI 10.1145/1559845.1559850).
"""

from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel.accountant import Accountant
from dpsql.kernel.exact import Measurement, Reader
from dpsql.kernel.faults import require
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.rows import Rows
from dpsql.sql.trees import Expr, select, template


@dataclass(frozen=True)
class CountLeftOut(Measurement[int]):
    rows: Rows
    epsilon: Fraction

    def __post_init__(self) -> None:
        require(self.rows.left_out, "nobody was left out")

    @frozen_sql
    def template(self) -> Expr:
        query = select([template("COUNT(*) AS people")], self.rows.left_out)
        query.set("with_", self.rows.input({}).args["with_"])
        return query

    def release(self, read: Reader, draw: Accountant) -> int:
        ((people,),) = read(self.template, {})
        return draw.parallel_laplace([people], 1, self.epsilon)[0]
