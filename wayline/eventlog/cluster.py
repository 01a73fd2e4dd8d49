"""One namespace's place in a Kafka cluster: the names of its topics, and clients with the right settings."""

import logging
import re
import time
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from wayline.core.errors import Unavailable, WaylineError
from wayline.settings import Settings

Client = TypeVar("Client", Producer, Consumer, AdminClient)

# librdkafka logs each failed connection; callers report the outage once. Set this logger to INFO to see them.
_log = logging.getLogger("wayline.librdkafka")
_log.setLevel(logging.CRITICAL)
# It calls it fatal when a producer is given up with records in flight, which the outbox still has.
_log.addFilter(lambda record: "Local: Purged" not in record.getMessage())
_SECRET = re.compile(r"pass|secret|pem|jaas|\.config$")
_REMEDIES = [
    ("Unsupported SASL mechanism", "sasl.mechanism"),
    ("SASL authentication error", "sasl.username and sasl.password"),
    ("certificate verify failed", "the broker's host name, and ssl.ca.location"),
    ("alert (certificate|bad certificate|unknown ca)", "ssl.certificate.location and ssl.key.location"),
    ("", "that it is running, WAYLINE_KAFKA_BOOTSTRAP_SERVERS, and security.protocol"),
]


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.log = f"{settings.namespace}.events"
        self.dead_letters = f"{settings.namespace}.dead-letters"
        self.chunks = f"{settings.namespace}.chunks"
        self.notices = f"{settings.namespace}.notices"
        self.troubles = 0
        """How often a connection has failed. What was assumed of the log before is then in doubt."""
        self.renewals = 0
        """How often the topics have been created anew. A client from before knows the wrong ones, and is replaced."""
        self._last_trouble = ""
        self._named_until = 0.0

    def inbox(self, agent: str) -> str:
        return f"{self.settings.namespace}.inbox.{agent}"

    def admin(self) -> AdminClient:
        """Use it in a `with` block. If its own thread drops the last reference to it, librdkafka aborts the process."""
        return self._client(AdminClient, {})

    def producer(self, tuning: dict[str, Any]) -> Producer:
        fixed = {"enable.idempotence": True, "acks": "all", "partitioner": "murmur2_random"}
        return self._client(Producer, {"linger.ms": 5, "queue.buffering.max.messages": 10_000_000, **tuning, **fixed})

    def consumer(self, group: str, tuning: dict[str, Any]) -> Consumer:
        fixed = {"group.id": group, "enable.auto.commit": False, "enable.auto.offset.store": False}
        return self._client(
            Consumer, {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10, **tuning, **fixed}
        )

    def unreachable(self, error: KafkaException | KafkaError | str) -> Unavailable:
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = cause.str() if isinstance(cause, KafkaError) else cause
        detail = f" ({self._last_trouble})" if self._last_trouble else ""
        reason = self._without_secrets(f"{text}{detail}")
        remedy = next(remedy for sign, remedy in _REMEDIES if re.search(sign, reason))
        return Unavailable(
            f"Kafka at {self.settings.kafka_bootstrap_servers} cannot be used: {reason}. "
            f"Check {remedy} in WAYLINE_KAFKA_PROPERTIES."
        )

    def _without_secrets(self, text: str) -> str:
        for name, value in self.settings.kafka_properties.items():
            if _SECRET.search(name) and (secret := value.get_secret_value()):
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text

    def _client(self, kind: type[Client], config: dict[str, Any]) -> Client:
        base: dict[str, Any] = {
            "client.id": "wayline",
            "bootstrap.servers": self.settings.kafka_bootstrap_servers,
            "allow.auto.create.topics": False,
            "socket.nagle.disable": True,
            "socket.keepalive.enable": True,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": 30_000,
            "enable.metrics.push": False,
            "log_level": 6 if _log.isEnabledFor(logging.INFO) else 2,
            "logger": _log,
            "error_cb": self._on_trouble,
        }
        passed = {name: value.get_secret_value() for name, value in self.settings.kafka_properties.items()}
        try:
            return kind({**base, **config, **passed})
        except KafkaException as error:
            cause = self._without_secrets(error.args[0].str()).rstrip(".")
            raise WaylineError(
                f"Kafka's client refuses its settings: {cause}. Correct WAYLINE_KAFKA_PROPERTIES."
            ) from None

    def _on_trouble(self, error: KafkaError) -> None:
        self.troubles += 1
        # Some tries with a wrong credential end in a bare disconnection, which must not hide those that name it.
        if any(sign and re.search(sign, error.str()) for sign, _ in _REMEDIES):
            self._last_trouble, self._named_until = error.str(), time.monotonic() + 10
        elif error.code() != KafkaError._ALL_BROKERS_DOWN and time.monotonic() > self._named_until:
            self._last_trouble = error.str()
