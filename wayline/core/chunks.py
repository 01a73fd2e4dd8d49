"""A chunk: a piece of what a running step streams. It is never an event, and never on the log."""

import msgspec
from msgspec import Raw, Struct

CHUNK_BYTES = 512 * 1024
"""So that a chunk fits one Kafka record, encrypted too."""


class Chunk(Struct, tag="chunk", gc=False):
    task: str
    step: int
    agent: str
    attempt: int
    run: int
    """Differs each time that the step's function is called, also when that costs no attempt."""
    index: int
    """1, 2, 3... within the run, so that a reader can see a gap or a repeat."""
    chunk: Raw


read_chunk = msgspec.json.Decoder(Chunk).decode
