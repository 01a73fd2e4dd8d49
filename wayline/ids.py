"""Ids for tasks that were given none."""

import os
import time


def new_id() -> str:
    """Ids made close in time sort close together, which keeps the newest part of each index in memory."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(8).hex()}"
