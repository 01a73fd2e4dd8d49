"""Replay: rebuilds either store from the other, and proves that they agree."""

from wayline.engine.replay.past import past
from wayline.engine.replay.rebuild import replay
from wayline.engine.replay.report import Difference, Report
from wayline.engine.replay.to_log import to_log
from wayline.engine.replay.verify import verify

__all__ = ["Difference", "Report", "past", "replay", "to_log", "verify"]
