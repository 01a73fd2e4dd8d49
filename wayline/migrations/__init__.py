"""Alembic revisions. `wayline migrate` runs them with the namespace as the search path."""
