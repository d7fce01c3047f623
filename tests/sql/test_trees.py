import sqlglot

from dpsql.sql.trees import copied, nodes

SQL = """WITH u AS (SELECT CAST(a AS DECIMAL(4, 2)), b + INTERVAL 1 DAY FROM t WHERE c IN (1, 'x'))
    SELECT SUM(a) OVER (ORDER BY b DESC), CASE WHEN a THEN 1 END FROM u JOIN v USING (a)"""


def test_copies_and_walks_are_those_of_sqlglot():
    tree = sqlglot.parse_one(SQL, read="duckdb")
    copy = copied(tree)
    assert list(map(id, nodes(tree))) == list(map(id, tree.walk()))
    for new, old in zip(nodes(copy), nodes(tree), strict=True):
        assert new is not old
        assert new.meta is not old.meta
        assert (new, new.meta, new.arg_key, new.index) == (old, old.meta, old.arg_key, old.index)
        assert all(child.parent is new for child in new.iter_expressions())
