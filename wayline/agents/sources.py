"""Sources: a task for each record of a user's own topic."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass

from msgspec import Raw

from wayline.core.commands import Handoff, Submit
from wayline.core.errors import Invalid, Refused, shorten
from wayline.core.state import Fault
from wayline.core.values import digest, encode, parse

_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_SHOWN_BYTES = 64_000


@dataclass(frozen=True)
class Source:
    topic: str
    agent: str
    address: str

    def __post_init__(self) -> None:
        if not isinstance(self.topic, str) or not _TOPIC.fullmatch(self.topic):
            raise Invalid(
                f"{shorten(repr(self.topic), 60)} cannot name a Kafka topic. "
                "Use 1 to 249 ASCII letters, digits, '.', '_' and '-'."
            )

    def group(self, namespace: str) -> str:
        return f"{namespace}.source.{self.agent}.{self.topic}"

    def command(self, partition: int, offset: int, identity: str, value: bytes | None) -> Submit:
        """The same record always gives the same id. `identity` tells it from another that has had its offset."""
        request = digest(encode([self.topic, identity]))
        id, fault = f"{self.agent}.{partition}.{offset}.{request[:16]}", None
        try:
            field = f"The record at offset {offset} of {self.topic}, partition {partition},"
            data, _ = parse(Raw(b"null" if value is None else value.removeprefix(BOM_UTF8)), field)
        except Refused as refusal:
            data = Raw(encode((value or b"")[:_SHOWN_BYTES].decode(errors="backslashreplace")))
            fault = Fault("business", "UnreadableRecord", str(refusal))
        return Submit(Handoff(self.address, data), request, fault=fault, task=id, by=f"source {self.topic}")
