"""Runs a real Apache Kafka and a real Postgres on loopback, with no Docker and nothing installed by hand."""

from wayline.local.errors import LocalError
from wayline.local.kafka import Broker
from wayline.local.postgres import Postgres
from wayline.local.servers import Servers

__all__ = ["Broker", "LocalError", "Postgres", "Servers"]
