"""No literal makes a query end differently on a table with rows and on one without."""

from on_engines import extremes


def test_random_literals_end_alike(server, tmp_path):
    with extremes.neighbours(tmp_path, server) as neighbours:
        neighbours.sweep(0)
    assert neighbours.faults == []
    assert neighbours.answered
