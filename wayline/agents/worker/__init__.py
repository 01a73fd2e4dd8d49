"""The worker: claims steps, runs them beside each other, and settles what they return."""

from wayline.agents.worker.worker import Worker

__all__ = ["Worker"]
