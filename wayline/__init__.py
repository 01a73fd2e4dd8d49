"""Pipelines of AI agents on Kafka and Postgres."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wayline.agents.agent import Agent as Agent
    from wayline.agents.agent import Outcome as Outcome
    from wayline.agents.app import App as App
    from wayline.agents.breaker import Breaker as Breaker
    from wayline.agents.context import Context as Context
    from wayline.agents.errors import Critical as Critical
    from wayline.agents.errors import Fail as Fail
    from wayline.agents.errors import Failure as Failure
    from wayline.agents.errors import Retry as Retry
    from wayline.agents.errors import RetryPolicy as RetryPolicy
    from wayline.agents.outcomes import ask as ask
    from wayline.agents.outcomes import gather as gather
    from wayline.agents.outcomes import handoff as handoff
    from wayline.agents.outcomes import receive as receive
    from wayline.agents.subscribers import Event as Event
    from wayline.blobs.blob import Blob as Blob
    from wayline.client import AsyncClient as AsyncClient
    from wayline.client import Client as Client
    from wayline.core.errors import Conflict as Conflict
    from wayline.core.errors import Forbidden as Forbidden
    from wayline.core.errors import Invalid as Invalid
    from wayline.core.errors import NotFound as NotFound
    from wayline.core.errors import Refused as Refused
    from wayline.core.errors import TooLarge as TooLarge
    from wayline.core.errors import Unauthorized as Unauthorized
    from wayline.core.errors import Unavailable as Unavailable
    from wayline.core.errors import WaylineError as WaylineError
    from wayline.core.views import TaskView as TaskView

# Names are imported on first use, so that a command that only calls the client does not pay for pydantic.
_HOMES = {
    "wayline.agents.agent": ["Agent", "Outcome"],
    "wayline.agents.app": ["App"],
    "wayline.agents.breaker": ["Breaker"],
    "wayline.agents.context": ["Context"],
    "wayline.agents.errors": ["Critical", "Fail", "Failure", "Retry", "RetryPolicy"],
    "wayline.agents.outcomes": ["ask", "gather", "handoff", "receive"],
    "wayline.agents.subscribers": ["Event"],
    "wayline.blobs.blob": ["Blob"],
    "wayline.client": ["AsyncClient", "Client"],
    "wayline.core.errors": [
        "Conflict",
        "Forbidden",
        "Unauthorized",
        "Invalid",
        "NotFound",
        "Refused",
        "TooLarge",
        "Unavailable",
        "WaylineError",
    ],
    "wayline.core.views": ["TaskView"],
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'wayline' has no attribute {name!r}")
