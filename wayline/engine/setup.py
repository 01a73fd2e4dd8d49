"""Prepares both stores for a namespace."""

from collections.abc import Iterable

from wayline.db.migrate import upgrade
from wayline.eventlog import topics
from wayline.eventlog.cluster import Cluster
from wayline.settings import Settings


def migrate(settings: Settings, agents: Iterable[str] = ()) -> None:
    """Bring the schema up to date, and create the topics that are missing. It blocks, and is safe to repeat."""
    upgrade(settings)
    cluster = Cluster(settings)
    topics.ensure(cluster, topics.needed(cluster, agents))
