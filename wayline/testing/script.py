"""What the people around one task will say."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wayline.core.commands import Answer, Command, Send
from wayline.core.errors import Invalid
from wayline.core.state import Step
from wayline.core.task import Task
from wayline.core.values import decode
from wayline.encoding import to_json

Answers = Iterable[Any] | Mapping[str, Any] | Callable[[Any], Any]
"""Answers in order, or by question, or a function from the question to its answer."""


class Script:
    def __init__(self, answers: Answers, messages: Iterable[Any]) -> None:
        if isinstance(answers, str) or isinstance(messages, str):
            raise Invalid("answers= or messages= is one string. Put it in a list.")
        self._answers = answers if isinstance(answers, Mapping) or callable(answers) else deque(answers)
        self._messages = deque(messages)

    def reply(self, task: Task, step: Step) -> Command | None:
        """The next line for a step that waits, if the script has one."""
        id, answers = task.head.id, self._answers
        if step.state == "receiving":
            return Send(to_json(self._messages.popleft(), "body"), task=id) if self._messages else None
        question = decode(task.payload(step).input)
        if callable(answers):
            answer = answers(question)
        elif isinstance(answers, Mapping) and isinstance(question, str) and question in answers:
            answer = answers[question]
        elif isinstance(answers, deque) and answers:
            answer = answers.popleft()
        else:
            return None
        return Answer(step.number, to_json(answer, "answer"), task=id)
