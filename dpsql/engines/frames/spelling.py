"""Python's values as text that DuckDB casts back to them."""

import datetime as dt


def spelled(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return "".join(f"\\x{byte:02X}" for byte in value)
    if isinstance(value, dt.timedelta):
        sign, size = "-" if value < dt.timedelta() else "", abs(value)
        microseconds = size.seconds * 10**6 + size.microseconds
        return f"{sign}{size.days} days {sign}{microseconds} microseconds"
    return str(value)
