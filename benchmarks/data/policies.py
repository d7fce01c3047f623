"""Policies for measuring, whose budget never runs out."""

import json
from collections.abc import Mapping
from pathlib import Path


def write(path: Path, tables: Mapping[str, tuple[Path | str, str]], extra: str = "") -> Path:
    """Write a policy of `tables`, each a source and its facts in TOML, and then `extra` sections.

    A source is a file, or the name of an engine's table. The ledger lies beside the policy under
    the same name, and starts anew.
    """
    ledger = path.with_suffix(".ledger")
    sections = [f"[budget]\nepsilon = 1e15\ndelta = 0.5\nledger = {_text(ledger.name)}"]
    for name, (source, facts) in tables.items():
        where = source.resolve() if isinstance(source, Path) else source
        sections.append(f"[tables.{_text(name)}]\nsource = {_text(where)}\n{facts}")
    path.parent.mkdir(parents=True, exist_ok=True)
    for suffix in ("", "-journal", "-wal", "-shm"):
        ledger.with_name(ledger.name + suffix).unlink(missing_ok=True)
    path.write_text("\n\n".join([*sections, extra]), encoding="utf-8")
    return path


def _text(value: str | Path) -> str:
    """A TOML string, whose escapes are JSON's."""
    return json.dumps(str(value), ensure_ascii=False)
