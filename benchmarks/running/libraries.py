"""The libraries that the adapters describe, and their virtual environments."""

import hashlib
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import uv

PACKAGE = Path(__file__).resolve().parent.parent
OURS, BASELINE = "dpsql", "duckdb"


class InstallError(Exception):
    pass


@dataclass(frozen=True)
class Library:
    name: str
    title: str
    package: str
    colour: str
    parts: Sequence[str]
    neighbours: str
    public_n: str
    delta: str
    settings: str
    requirements: Sequence[str] = ()  # none: it runs in the benchmark's own environment
    full_only: bool = False

    def fingerprint(self) -> str:
        """Changes with the adapter and its pins; for dpsql, with any line of its source."""
        files = [*(PACKAGE / "adapters").glob(f"{self.name}.*"), PACKAGE / "adapters/shared.py"]
        if self.name == OURS:
            files += [PACKAGE / "draws.py", *PACKAGE.glob("speed/*.py")]
            files += [*(PACKAGE.parent / "dpsql").rglob("*.py")]
        return digest(file.read_bytes() for file in sorted(files))

    def install(self, work: Path) -> Path:
        """The interpreter of its environment, which is made once for these pins."""
        if not self.requirements:
            return Path(sys.executable)
        pins = digest(each.encode() for each in (sys.version, *self.requirements))
        home = work / "environments" / f"{self.name}-{pins}"
        python = home / "bin" / "python"
        if not ((home / "installed").exists() and python.exists()):
            _uv("venv", "--clear", "--python", sys.executable, str(home))
            _uv("pip", "install", "--python", str(python), *self.requirements)
            (home / "installed").touch()
        return python


def catalogue() -> dict[str, Library]:
    """dpsql first, and the baseline last."""
    files = (PACKAGE / "adapters").glob("*.toml")
    return {
        file.stem: Library(file.stem, **tomllib.loads(file.read_text(encoding="utf-8")))
        for file in sorted(files, key=lambda f: (f.stem != OURS, f.stem == BASELINE, f.stem))
    }


def digest(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()[:12]


def _uv(*arguments: str) -> None:
    done = subprocess.run([uv.find_uv_bin(), "--quiet", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InstallError(" ".join(done.stderr.split())[:300])
