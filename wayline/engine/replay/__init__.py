"""Replay: rebuilds either store from the other, and proves that they agree."""

from wayline.engine.replay.rebuild import replay
from wayline.engine.replay.report import Difference, Report
from wayline.engine.replay.verify import verify

__all__ = ["Difference", "Report", "replay", "verify"]
