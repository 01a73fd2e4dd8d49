"""The schema. `data`, `payload` and `body` are opaque to Postgres; what is queried is copied into columns."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

metadata = sa.MetaData()
Key = sa.Text(collation="C")
Time = sa.DateTime(timezone=True)

meta = sa.Table(
    "meta",
    metadata,
    sa.Column("format", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("topic_id", sa.Text),
    sa.Column("partitions", sa.Integer),
    sa.Column("key_ids", ARRAY(sa.Text), nullable=False, server_default="{}"),
    sa.Column("secret", sa.LargeBinary),
    sa.Column("witness", sa.BigInteger, nullable=False, server_default=sa.text("0")),
    comment="One row: the stored format, the encryption keys needed, and the identity of this database's log.",
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("agent", Key, nullable=False),
    sa.Column("status", Key, nullable=False),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("trace_id", Key),
    sa.Column("origin", Key),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Column("result", sa.Text),
    sa.Index("tasks_newest", "created_at", "id"),
    sa.Index("tasks_by_agent", "agent", "created_at", "id"),
    sa.Index("tasks_by_status", "status", "created_at", "id", postgresql_where=sa.text("status <> 'completed'")),
    sa.Index("tasks_by_trace", "trace_id", postgresql_where=sa.text("trace_id IS NOT NULL")),
    sa.Index("tasks_by_origin", "origin", postgresql_where=sa.text("origin IS NOT NULL")),
)

steps = sa.Table(
    "steps",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("agent", Key, nullable=False),
    sa.Column("state", Key, nullable=False),
    sa.Column("runnable", sa.Boolean, nullable=False),
    sa.Column("parent", Key),
    sa.Column("ready_at", Time, nullable=False),
    sa.Column("wake_at", Time),
    sa.Column("run", sa.BigInteger, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("deaths", sa.BigInteger, nullable=False),
    sa.Column("traceparent", sa.Text),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Column("payload", sa.LargeBinary),
    # In place of the payload: the seq of the event that holds it.
    sa.Column("opened_by", sa.BigInteger),
    # No index covers the lease, so that a claim changes no index.
    sa.Column("lease", sa.BigInteger),
    sa.Column("worker", sa.Text),
    sa.Column("leased_at", Time),
    sa.Index("steps_ready", "agent", "ready_at", postgresql_where=sa.text("runnable")),
    sa.Index("steps_suspect", "ready_at", postgresql_where=sa.text("runnable AND deaths >= 2")),
    sa.Index("steps_due", "wake_at", postgresql_where=sa.text("wake_at IS NOT NULL")),
    sa.Index("steps_below", "parent", postgresql_where=sa.text("parent IS NOT NULL")),
    sa.Index("steps_asking", "ready_at", "key", postgresql_where=sa.text("state = 'asking'")),
    comment="Open steps and joins, keyed task/number.",
)

entries = sa.Table(
    "entries",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    comment="Blackboard entries, branch values, messages and recorded calls, keyed task/group/name.",
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("task", Key, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    comment="Every event, byte for byte as it is on the log.",
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
    sa.Column("created_at", Time, nullable=False, server_default=sa.text("now()")),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("tasks", ARRAY(sa.Text), nullable=False),
    sa.Column("seqs", ARRAY(sa.BigInteger), nullable=False),
    comment="One row for each commit, naming its events, until the log has confirmed them.",
)

marks = sa.Table(
    "marks",
    metadata,
    sa.Column("partition", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    comment="The offset and digest of the last record that the drain wrote to each partition of the log.",
)

agents = sa.Table(
    "agents",
    metadata,
    sa.Column("name", Key, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("spec", sa.LargeBinary, nullable=False),
)

subscribers = sa.Table(
    "subscribers",
    metadata,
    sa.Column("name", Key, primary_key=True),
    sa.Column("since", Time, nullable=False),
    comment="The time from which each subscriber gets events.",
)

tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("id", sa.BigInteger, sa.Identity(), nullable=False),
    sa.Column("step", Key, nullable=False),
    sa.Column("run", sa.BigInteger, nullable=False),
    sa.Column("agent", Key, nullable=False),
    sa.Column("line", Key, nullable=False),
    sa.Column("width", sa.BigInteger, nullable=False),
    sa.Column("needs", sa.LargeBinary, nullable=False),
    sa.Column("suspect", sa.Boolean, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("born", sa.Double, nullable=False),
    sa.Column("turn", sa.Double, nullable=False, server_default=sa.text("0")),
    sa.Column("fence", sa.BigInteger),
    sa.Index("tickets_in_line", "line", "since", "id", postgresql_where=sa.text("fence IS NULL")),
    sa.Index("tickets_by_step", "step", postgresql_where=sa.text("fence IS NULL")),
    sa.Index("tickets_held", "fence", postgresql_where=sa.text("fence IS NOT NULL")),
    comment="Who holds or waits for each limit and lock. A ticket with a fence holds.",
)
fences = sa.Sequence("fences", metadata=metadata)

starts = sa.Table(
    "starts",
    metadata,
    sa.Column("resource", Key, primary_key=True),
    sa.Column("expires_at", sa.Double, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
    sa.Index("starts_expiring", "expires_at"),
    comment="The steps that each rate has let through, until they leave its window.",
)

deadlocks = sa.Table(
    "deadlocks",
    metadata,
    sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

breakers = sa.Table(
    "breakers",
    metadata,
    sa.Column("agent", Key, primary_key=True),
    sa.Column("opened_at", Time, nullable=False),
    sa.Column("probe_at", Time, nullable=False),
    sa.Column("exhausted_at", Time, nullable=False),
    sa.Column("cause", sa.LargeBinary, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("started_at", Time, nullable=False, server_default=sa.text("now()")),
    sa.Column("seen_at", Time, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    sa.Column("report", sa.LargeBinary, nullable=False),
    sa.Column("key_ids", ARRAY(sa.Text), nullable=False, server_default="{}"),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("name", Key, primary_key=True),
    sa.Column("hash", sa.LargeBinary, nullable=False),
    sa.Column("roles", ARRAY(sa.Text), nullable=False),
    sa.Column("agents", ARRAY(sa.Text)),
    sa.Column("created_at", Time, nullable=False, server_default=sa.text("now()")),
)

routes = sa.Table(
    "routes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("routes", sa.LargeBinary, nullable=False),
    sa.Column("applied_at", Time, nullable=False),
    sa.Column("applied_by", sa.Text),
    comment="One row: the routes file that is in force, as it was written and as it was read.",
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("route", Key, nullable=False),
    sa.Column("candidate", Key, nullable=False),
    sa.Column("mode", Key, nullable=False),
    sa.Column("state", Key, nullable=False, server_default="waiting"),
    sa.Column("created_at", Time, nullable=False, server_default=sa.text("now()")),
    sa.Column("worker", sa.Text),
    sa.Column("agreed", sa.Boolean),
    sa.Column("figures", ARRAY(sa.Double)),
    sa.Column("data", sa.LargeBinary),
    sa.Index("trials_waiting", "candidate", "created_at", postgresql_where=sa.text("state = 'waiting'")),
    comment="Checks and shadows, keyed task/step/mode. Figures: failed, seconds, tokens and cost, real and then tried.",
)
