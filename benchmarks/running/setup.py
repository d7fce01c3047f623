"""Make each library ready, or find out why it cannot run."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from benchmarks.running.libraries import InstallError, Library
from benchmarks.running.process import Limits, Worker

FIRST_IMPORT = 300  # seconds; it compiles the library, and starts Java for one


@dataclass(frozen=True)
class Ready:
    workers: dict[str, Worker]  # none is running yet
    versions: dict[str, str]  # or why the library cannot run


def prepare(libraries: Iterable[Library], work: Path, limits: Limits, progress: Progress) -> Ready:
    def one(library: Library) -> tuple[Worker | None, str]:
        try:
            python = library.install(work)
        except InstallError as error:
            return None, f"cannot be installed: {error}"
        with Worker(library, python, work, replace(limits, seconds=FIRST_IMPORT)) as trial:
            hello = trial.start()
        if hello.status != "ok":
            return None, f"cannot be imported: {hello.reason}"
        return Worker(library, python, work, limits), hello.values[0]

    ready = Ready({}, {})
    with ThreadPoolExecutor() as pool:
        begun = {library.name: pool.submit(one, library) for library in libraries}
        try:
            for name in progress.track(begun, description="installing"):
                worker, ready.versions[name] = begun[name].result()
                if worker:
                    ready.workers[name] = worker
        except BaseException:
            limits.stop.set()
            raise
    return ready


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    return Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True)
