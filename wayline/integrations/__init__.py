"""Agents of other libraries as Wayline agents. Each module needs the extra of its name."""
