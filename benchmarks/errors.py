"""The one error that the command line reports without a traceback."""


class InputError(Exception):
    """Something that the user named cannot be used."""


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[0][:200] if lines else type(error).__name__
