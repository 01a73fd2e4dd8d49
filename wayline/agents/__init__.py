"""What users write agents with, and the worker that runs them. Only `wayline.agents.worker` imports the engine."""
