"""What to ask of the operator of a cluster on which Wayline may not create topics."""

import shlex
from collections.abc import Iterable

from wayline.eventlog import topics
from wayline.eventlog.cluster import Cluster


def script(cluster: Cluster, agents: Iterable[str], principal: str, sources: Iterable[str] = ()) -> str:
    """The topics and ACLs as commands for Kafka's own tools. It connects to nothing."""
    settings = cluster.settings
    copies = settings.replication_factor or topics.COPIES
    server = ["--bootstrap-server", settings.kafka_bootstrap_servers]
    lines = ["# Topics. Never change the partitions of the log, compact it or let it expire."]
    for name, config in topics.needed(cluster, agents):
        shape = ["--partitions", str(settings.partitions), "--replication-factor", str(copies)]
        options = [
            part for pair in {**config, **topics.safety(copies)}.items() for part in ("--config", "=".join(pair))
        ]
        create = ["kafka-topics.sh", *server, "--create", "--if-not-exists", "--topic", name]
        lines.append(shlex.join([*create, *shape, *options]))
    lines.append("\n# ACLs, for the API and the workers. The groups include those of subscribers and sources.")
    allow = ["kafka-acls.sh", *server, "--add", "--allow-principal", principal]
    for kind, rights in (("--topic", ["Read", "Write", "Describe", "DescribeConfigs"]), ("--group", ["Read"])):
        operations = [part for right in rights for part in ("--operation", right)]
        lines.append(
            shlex.join([*allow, "--resource-pattern-type", "prefixed", kind, f"{settings.namespace}.", *operations])
        )
    for topic in sources:
        lines.append(shlex.join([*allow, "--topic", topic, "--operation", "Read", "--operation", "Describe"]))
    return "\n".join(lines)
