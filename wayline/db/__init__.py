"""The tables, and every SQL statement.

Statements go to psycopg with binary arrays, since a batch sent as text costs far more than the work it asks for. They
never join a queue table to a batch: with stale statistics the planner would loop over the whole table.
"""
