"""Tell URLs apart. One may hold a password, so it is not quoted, even where it does not belong."""

import re

POSTGRES_SCHEMES = frozenset({"postgresql", "postgres"})
SPARK_SCHEMES = frozenset({"spark", "sc"})
SCHEMES = POSTGRES_SCHEMES | SPARK_SCHEMES
# SQLAlchemy's URLs add a driver to the scheme, and a Path keeps only one /.
_URL = re.compile(rf"\b({'|'.join(SCHEMES)})(\+\w+)?:/", re.IGNORECASE)

WHERE_URLS_GO = 'A server\'s URL goes in the policy, as url = "..." under [engine].'


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def is_served(policy: object) -> bool:
    """Whether this is the address of a dpsql server, given in the place of a policy."""
    return isinstance(policy, str) and policy.lower().startswith(("http://", "https://"))


def shown(value: object) -> str:
    """A value of a policy, for an error."""
    return "a value that holds a URL" if _URL.search(text := repr(value)) else text
