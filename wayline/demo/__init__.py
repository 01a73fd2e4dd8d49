"""The demo's app: a code review by three agents in parallel. Run it with `wayline dev wayline.demo`."""

from wayline.demo.pipeline import Change, Finding, Verdict, app, review

__all__ = ["Change", "Finding", "Verdict", "app", "review"]
