import subprocess
import sys

import psutil
import psycopg
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers import data_folder, local_servers
from wayline.local import LocalError, Servers
from wayline.local.processes import is_alive

PARENT = """
import pathlib, sys
from wayline.local import Servers
with Servers(pathlib.Path(sys.argv[1])) as servers:
    print(servers.database_url, servers.bootstrap_servers, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def servers():
    with local_servers(postgres_settings={"work_mem": "7MB"}) as servers:
        yield servers


def query(url, sql):
    with psycopg.connect(url) as connection:
        return connection.execute(sql).fetchone()[0]


def topics(bootstrap_servers):
    return set(AdminClient({"bootstrap.servers": bootstrap_servers}).list_topics(timeout=30).topics)


def store(url, bootstrap_servers, text):
    with psycopg.connect(url) as connection:
        connection.execute("create table notes as select %s::text as note", [text])
    admin = AdminClient({"bootstrap.servers": bootstrap_servers})
    admin.create_topics([NewTopic("notes", 1)])["notes"].result()
    producer = Producer({"bootstrap.servers": bootstrap_servers})
    producer.produce("notes", text)
    producer.flush()


def stored(servers):
    with Consumer({"bootstrap.servers": servers.bootstrap_servers, "group.id": "reader"}) as consumer:
        consumer.assign([TopicPartition("notes", 0, 0)])
        return query(servers.database_url, "select note from notes"), consumer.poll(30).value().decode()


def family(*pids):
    parents = [psutil.Process(pid) for pid in pids]
    return parents + [child for parent in parents for child in parent.children(recursive=True)]


def test_servers_are_durable_and_ready_for_consumers(servers):
    assert query(servers.database_url, "show fsync") == "on"
    assert query(servers.database_url, "show work_mem") == "7MB"
    assert "__consumer_offsets" in topics(servers.bootstrap_servers)


def test_only_loopback_is_open_and_the_database_wants_its_password(servers):
    for server in (servers.postgres, *servers.brokers):
        listening = [c for c in psutil.Process(server.pid).net_connections("all") if c.status == "LISTEN"]
        assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}
    assert query(servers.database_url, "show unix_socket_directories") == ""
    for password, refusal in [("", "no password supplied"), ("wrong", "authentication failed")]:
        with pytest.raises(psycopg.OperationalError, match=refusal):
            psycopg.connect(servers.database_url, password=password)
    assert [path.name for path in servers.postgres.folder.iterdir() if path.stat().st_mode & 0o077] == []


def test_a_second_start_is_refused_and_harms_nothing(servers):
    with pytest.raises(LocalError, match="already running"), Servers(servers.data_dir):
        pass
    assert servers.postgres.pid and servers.brokers[0].pid


def test_killed_servers_come_back_on_their_ports_with_their_data(servers):
    store(servers.database_url, servers.bootstrap_servers, "kept")
    addresses = servers.database_url, servers.bootstrap_servers
    for server in (servers.postgres, *servers.brokers):
        killed = family(server.pid)
        server.kill()
        assert not any(map(is_alive, killed))
        server.start()
    assert (servers.database_url, servers.bootstrap_servers) == addresses
    assert stored(servers) == ("kept", "kept")


def test_a_wiped_server_starts_empty(servers):
    with psycopg.connect(servers.database_url) as connection:
        connection.execute("create table doomed ()")
    with pytest.raises(LocalError, match="Stop it before wiping"):
        servers.postgres.wipe()
    servers.postgres.stop()
    servers.postgres.wipe()
    servers.postgres.start()
    assert query(servers.database_url, "select to_regclass('doomed')") is None


def test_a_stranger_with_a_dead_servers_pid_is_left_alone(servers):
    servers.postgres.kill()
    pid_file = servers.postgres.data / "postmaster.pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        pid_file.write_text("\n".join([str(stranger.pid), *pid_file.read_text().split("\n")[1:]]))
        servers.postgres.stop()
        servers.postgres.start()
        assert stranger.poll() is None
    assert query(servers.database_url, "select 1") == 1


def test_the_next_start_recovers_from_a_killed_parent_and_stop_leaves_nothing():
    with data_folder() as folder:
        command = [sys.executable, "-c", PARENT, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
            store(*parent.stdout.readline().split(), "survived")
            orphans = psutil.Process(parent.pid).children()
            parent.kill()
        assert [is_alive(orphan) for orphan in orphans] == [True, True]
        with Servers(folder) as servers:
            assert not any(map(is_alive, orphans))
            assert stored(servers) == ("survived", "survived")
            started = family(servers.postgres.pid, servers.brokers[0].pid)
        assert not any(map(is_alive, started))


def test_a_failed_start_names_the_cause_and_leaves_nothing():
    with data_folder() as folder:
        servers = Servers(folder, postgres_settings={"no_such_setting": 1})
        with pytest.raises(LocalError, match=r"(?s)Postgres stopped while starting.*no_such_setting"):
            servers.start()
        assert servers.brokers[0].pid is None
