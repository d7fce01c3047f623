"""Folders of private rows, which no kill leaves behind for good.

A process holds a shared `flock` on each folder that it uses, and the system frees that however the
process ends. Whoever can get an exclusive one may remove the folder. No lock is ever waited for,
so a process that is paused holds up no other. Windows has no such lock, so there a folder is
removed only by the process that made it.
"""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

_PREFIX = "dpsql-private-"


def private_folder(holder: object) -> tuple[str, Callable[[], object]]:
    """A folder for this user's eyes only, and a way to remove it before `holder` is gone.

    Those that dead processes have left are removed first, if they have the mark that this writes.
    """
    parent = tempfile.gettempdir()
    remove_unheld(parent, lambda name: name.startswith(_PREFIX) and _mark(parent, name).exists())
    folder, lock = new_folder(parent, _PREFIX)
    _mark(folder).touch()
    return folder, weakref.finalize(holder, _remove_own, folder, lock, os.getpid())


def new_folder(parent: str, prefix: str) -> tuple[str, int]:
    """An empty folder, and the descriptor that holds it until that is closed."""
    while True:  # another process may remove it before it is held
        folder = tempfile.mkdtemp(prefix=prefix, dir=parent)
        if (lock := hold(folder)) is not None:
            return folder, lock


def hold(folder: str, *, alone: bool = False) -> int | None:
    """The descriptor that holds a folder, or None if that is gone or cannot be held now."""
    if sys.platform == "win32":
        return os.open(os.devnull, os.O_RDONLY) if os.path.isdir(folder) and not alone else None
    import fcntl

    try:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    with ExitStack() as unless_held, suppress(BlockingIOError, FileNotFoundError):
        unless_held.callback(os.close, lock)
        fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        found = os.fstat(lock)
        if os.path.samestat(found, os.stat(folder)) and (not alone or found.st_uid == os.geteuid()):
            unless_held.pop_all()
            return lock
    return None


def remove_unheld(parent: str, is_wanted: Callable[[str], bool]) -> None:
    """Remove those of a folder's folders, chosen by name, that no process holds."""
    with suppress(OSError):
        for name in os.listdir(parent):
            with suppress(OSError):
                if is_wanted(name):
                    _remove_if_unheld(os.path.join(parent, name))


def _mark(*parts: str) -> Path:
    """The file that shows a folder to be dpsql's. In a copy of the folder it has the wrong name."""
    folder = Path(*parts)
    return folder / f".made-by-dpsql-{folder.stat().st_ino}"


def _remove(folder: str) -> None:
    """The mark goes last, so that what a kill leaves is still known to be dpsql's."""
    with suppress(OSError):
        for path in set(Path(folder).iterdir()) - {_mark(folder)}:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _remove_if_unheld(folder: str) -> None:
    if (lock := hold(folder, alone=True)) is None:
        return
    try:
        # Renamed first, so that a kill leaves no half of a folder under the name of a whole one.
        os.rename(folder, doomed := f"{folder}.{os.getpid()}")
        _remove(doomed)
    finally:
        os.close(lock)


def _remove_own(folder: str, lock: int, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        _remove(folder)
    os.close(lock)
