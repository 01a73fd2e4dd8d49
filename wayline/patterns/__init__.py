"""Ways for agents to work together, built from the public outcomes alone.

Each function adds a few small agents to an app and returns the first, which is used like any other agent. A pattern's
state travels in `keep`, so patterns nest in each other and run many times at once in one task.
"""

from wayline.patterns.criticising import Work, critic_loop
from wayline.patterns.debating import Ruling, Transcript, debate
from wayline.patterns.sequencing import sequence
from wayline.patterns.shared import Result, Turn, Verdict
from wayline.patterns.supervising import Assign, Briefing, Finish, Report, supervisor
from wayline.patterns.swarming import Conversation, Reply, Transfer, swarm
from wayline.patterns.voting import Decision, Motion, vote

__all__ = [
    "Assign",
    "Briefing",
    "Conversation",
    "Decision",
    "Finish",
    "Motion",
    "Reply",
    "Report",
    "Result",
    "Ruling",
    "Transcript",
    "Transfer",
    "Turn",
    "Verdict",
    "Work",
    "critic_loop",
    "debate",
    "sequence",
    "supervisor",
    "swarm",
    "vote",
]
