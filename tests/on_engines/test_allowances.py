"""Every engine can give what an allowance needs: coarse sizes, and counts of public rows."""

from support import CLUB_POLICY, CLUB_TABLES, build

from dpsql.timing.allowance import Timetable
from dpsql.timing.work import Unit

FAN_OUTS = {
    "JOIN rooms USING (room)": 1,
    "JOIN rooms ON level = visit_id": 2,
    "JOIN (SELECT places % 1 AS n FROM rooms) ON n = visit_id": 3,
    ", rooms WHERE upper(rooms.room) <> 'GYM'": 2,
    ", (VALUES (1), (2)) t(n)": 2,
}


def test_sizes_and_fan_outs(server, tmp_path):
    world = build(tmp_path, CLUB_TABLES, CLUB_POLICY, server=server)
    with world.con:
        curator, engine = world.curator, world.curator._engine
        machine = curator.calibrate()
        size = machine.sizes["visits"]
        assert (size.rows, size.widths) == (12288, {"room": 16})
        timetable = Timetable(machine, engine, curator._sandbox, curator.schema)
        found = {}
        for joined in ("", *FAN_OUTS):
            with engine.snapshot():
                planned = world.plan(f"SELECT SUM(length(md5(visits.room))) FROM visits {joined}")
                (work,) = timetable.work(planned).values()
            found[joined] = work[Unit.NANOSECOND]
        assert {joined: round(found[joined] / found[""]) for joined in FAN_OUTS} == FAN_OUTS
