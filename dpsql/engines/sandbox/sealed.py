"""The sandbox's DuckDB, and its part of the memory limit."""

from collections.abc import Callable

from dpsql.engines.embedded import connect
from dpsql.engines.folders import private_folder
from dpsql.engines.sandbox.rows import MAX_BYTES

_MEMORY_SHARE = 0.5  # of a limit, for this DuckDB; the rows that it hands over get as much again
_SPILL_SHARE = 4  # times the limit


class Sealed:
    """A DuckDB that can open no file, but for its own spill under a memory limit."""

    def __init__(self, memory_limit: int | None, disk_limit: int | None = None) -> None:
        self._remove_spill: Callable[[], object] = lambda: None
        if not memory_limit:
            self.most_bytes = MAX_BYTES
            self.database = connect(enable_external_access="false", temp_directory="")
            return
        spill, self._remove_spill = private_folder(self)  # not the engine's, which has private rows
        self.most_bytes = int(_MEMORY_SHARE * memory_limit)
        most_spilled = _SPILL_SHARE * memory_limit
        self.database = connect(
            memory_limit=f"{self.most_bytes}B",
            temp_directory=spill,
            max_temp_directory_size=f"{min(most_spilled, disk_limit or most_spilled)}B",
        )
        self.database.execute("SET enable_external_access = false")

    def close(self) -> None:
        self.database.close()
        self._remove_spill()
