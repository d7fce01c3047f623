"""What the server and a worker say to each other.

    server                        worker
    Open                    →                     once
                            ←     Reply
    Ask                     →
                            ←     Charge          unless the query is free
    the entry's number      →
                            ←     Begin           for each noisy table
    None                    →                     (its private span)
                            ←     End
    None, at a public time  →
                            ←     Reply

The worker waits for an answer to each message, and never opens the ledger.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dpsql.policy.model import Policy
from dpsql.privacy.accounting import Cost
from dpsql.timing.machine import Machine


@dataclass(frozen=True)
class Setup:
    policy: Policy  # with the limits of one worker
    machine: Machine | None  # unless analysts are trusted with timing
    store: str  # the folder in which workers share the versions of sources
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Open:
    setup: Setup
    folder: str  # for this worker's temporary files


@dataclass(frozen=True)
class Ask:
    sql: str
    parameters: Sequence[object]  # as they came, in JSON
    requested: Cost
    plan_only: bool = False


@dataclass(frozen=True)
class Forecast:
    sql: str
    costs: Sequence[Cost]


@dataclass(frozen=True)
class Recall:
    """Make a reply of an answer as the ledger keeps it."""

    text: str
    cost: Cost | None  # if it is given again to a retry


Request = Ask | Forecast | Recall


@dataclass(frozen=True)
class Aside:
    """Work begins or ends that is not the query's own, such as opening a changed source."""

    begins: bool


@dataclass(frozen=True)
class Charge:
    """Answered with the entry's number, or with None if the query is turned down."""

    cost: Cost
    query: str
    parameters: Sequence[object]
    allowance: float  # seconds, of all its private spans


@dataclass(frozen=True)
class Begin:
    allowance: float  # seconds


@dataclass(frozen=True)
class AddDelta:
    """Sent within a private span, and answered with whether it was charged."""

    delta: float


@dataclass(frozen=True)
class End:
    failure: str | None = None  # for the owner, if the span failed with no public cause


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    kept: str | None = None  # the answer for the ledger, if it was paid for
    for_owner: str | None = None  # what the analyst is not told of a fault

    @classmethod
    def of(cls, body: Mapping[str, object], status: int = 200) -> "Reply":
        return cls(status, json.dumps(body, separators=(",", ":"), allow_nan=False).encode())
