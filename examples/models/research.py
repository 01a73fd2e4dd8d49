"""A researcher, a writer and a reviewer over a folder of documents, with a sign-off. They are in wayline/demo/.

Set WAYLINE_MODEL, start `wayline dev examples/models/research.py`, then run this file with a folder and a question.
"""

import sys
from pathlib import Path

from wayline import Client
from wayline.demo.library import QUESTION, read_documents
from wayline.demo.research import app, research

__all__ = ["app"]

if __name__ == "__main__":
    documents = read_documents([Path(path) for path in sys.argv[1:2]])
    brief = {"documents": documents, "question": " ".join(sys.argv[2:]) or QUESTION}
    with Client() as client:
        task = client.run(research, brief, budget={"tokens": 200_000})
        for step in task.steps:
            if step.state == "asking":
                print(step.question["sign off"], step.question["review"], sep="\n\nThe reviewer says: ")
                client.answer(task.id, step.step, input("Sign it off? [y/N] ").strip().lower() in ("y", "yes"))
        task = client.wait(task.id)
        print(f"{task.where}, after {task.usage.tokens:,} tokens")
