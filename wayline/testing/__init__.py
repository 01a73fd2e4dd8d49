"""Runs an app in this process with no servers, on the real core and the real step runner."""

from wayline.testing.exploring import Diverged, explore
from wayline.testing.kit import Kit
from wayline.testing.world import Stuck

__all__ = ["Diverged", "Kit", "Stuck", "explore"]
