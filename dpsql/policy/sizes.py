"""Sizes as a policy writes them, such as "2GB"."""

import re

_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([MGT])(i?)B\s*", re.IGNORECASE | re.ASCII)
_MOST = "1000TB"


def valid_bytes(value: object, least: str) -> int:
    if not _bytes(least) <= (total := _bytes(value)) <= _bytes(_MOST):
        raise ValueError(f'cannot be {value!r}. Write a size from "{least}" to "{_MOST}"')
    return total


def _bytes(value: object) -> int:
    if not (found := isinstance(value, str) and _SIZE.fullmatch(value)):
        raise ValueError(f'cannot be {value!r}. Write a size such as "2GB" or "512MiB"')
    number, prefix, binary = found.groups()
    unit: int = (1024 if binary else 1000) ** "_KMGT".index(prefix.upper())
    return int(float(number) * unit)
