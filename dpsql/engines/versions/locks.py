"""Keep the locks that other code in this process has on the owner's files, as in a notebook.

A POSIX lock belongs to the process, and closing any descriptor of the file frees it. A database's
writer would then share its file with a second one, and lose writes. So a file that may be a
database is never opened, even to look at its first bytes, while this process writes to it.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path


def is_written_here(file: str | Path) -> bool:
    """Whether this process has it open for writing, under any of its names."""
    if sys.platform == "win32":  # where a lock belongs to its descriptor
        return False
    import fcntl

    wanted = os.stat(file)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # it has been closed since
            mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
            if mode != os.O_RDONLY and os.path.samestat(os.fstat(descriptor), wanted):
                return True
    return False
