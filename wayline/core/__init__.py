"""What a task is and how it may change. Nothing here does I/O or reads a clock.

The rules:

1. A task changes only by an event. `decide(task, command, env)` makes the event, `apply(task, event)` takes it in.
2. An event carries all that was decided, so `apply` is a patch: it needs no agent code and no earlier rows.
3. A task's open work is a tree. Its leaves are steps (numbered 1, 2, 3...), which run an agent or wait for an answer
   or a message. Its inner nodes are joins (-1, -2, -3...), which say what happens to the values below them.
4. A value moves up the tree until a join has an agent to give it to. At the top it is the task's result.
5. A failure moves up the tree until a join handles it. At the top it fails the task, and the tree stays for a retry.
6. A task may be loaded in part. `decide` raises `NotLoaded` for what it lacks, and is simply called again.
"""
