"""TLS, mutual TLS and SASL to a real Kafka, and TLS to a real Postgres."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization as s

from tests.servers import local_servers, spare_ports
from tests.stack import Stack
from wayline import App, WaylineError, handoff
from wayline.db.database import Database
from wayline.eventlog import topics
from wayline.eventlog.cluster import Cluster
from wayline.local.ports import HOST
from wayline.settings import Settings

PASSWORD = "p@ss/w%rd:#=,"
app = App()


@app.agent
async def first(text: str):
    return handoff(second, text)


@app.agent
async def second(text: str):
    return text.upper()


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """Servers with certificates, and the settings that reach them: `kafka[way]` is a port and properties."""
    folder = tmp_path_factory.mktemp("certificates")
    ca, stranger = trustme.CA(), trustme.CA()
    server = ca.issue_cert(HOST)
    files = {name: str(folder / name) for name in ("ca", "other-ca", "client", "other-client")}
    for prefix, issuer in (("", ca), ("other-", stranger)):
        issuer.cert_pem.write_to_path(files[f"{prefix}ca"])
        issuer.issue_cert("wayline").private_key_and_cert_chain_pem.write_to_path(files[f"{prefix}client"])
    tls, mutual, sasl = islice(spare_ports(seed=str(folder)), 3)
    login = "org.apache.kafka.common.security"
    broker = {
        "listeners": f"PLAINTEXT://{HOST}:{{port}},CONTROLLER://{HOST}:{{controller_port}},"
        f"TLS://{HOST}:{tls},MUTUAL://{HOST}:{mutual},SASL://{HOST}:{sasl}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": pkcs8(server),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": ca.cert_pem.bytes().decode(),
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": f'{login}.plain.PlainLoginModule required user_app="{PASSWORD}";',
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
    }
    with local_servers(broker_properties=broker) as servers:
        admin = AdminClient({"bootstrap.servers": servers.bootstrap_servers})
        user = UserScramCredentialUpsertion(
            "app", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        admin.alter_user_scram_credentials([user])["app"].result()
        del admin
        require_tls(servers.postgres, server)
        trusting = {"security.protocol": "SSL", "ssl.ca.location": files["ca"]}
        named = {**trusting, "security.protocol": "SASL_SSL", "sasl.username": "app", "sasl.password": PASSWORD}
        kafka = {
            "tls": (tls, trusting),
            "mutual": (mutual, {**trusting, **identity(files["client"])}),
            "plain": (sasl, {**named, "sasl.mechanism": "PLAIN"}),
            "scram": (sasl, {**named, "sasl.mechanism": "SCRAM-SHA-512"}),
        }
        url = f"{servers.database_url}?sslmode=verify-full&sslrootcert={files['ca']}"
        yield SimpleNamespace(database_url=url, bootstrap_servers=servers.bootstrap_servers, kafka=kafka, files=files)


def pkcs8(certificate):
    """The only form of a key that Kafka reads."""

    key = s.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()).decode()


def identity(file):
    return {"ssl.certificate.location": file, "ssl.key.location": file}


def require_tls(postgres, certificate):
    postgres.stop()
    owner = postgres.data.stat()
    file = postgres.data / "server.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(file)
    file.chmod(0o600)
    shutil.chown(file, owner.st_uid, owner.st_gid)
    (postgres.data / "pg_hba.conf").write_text(f"hostssl all all {HOST}/32 scram-sha-256\n")
    postgres.settings |= {"ssl": "on", "ssl_cert_file": file.name, "ssl_key_file": file.name}
    postgres.start()


def reaching(secure, way, changes=None):
    port, properties = secure.kafka[way]
    properties = {name: value for name, value in {**properties, **(changes or {})}.items() if value}
    return {"kafka_bootstrap_servers": f"{HOST}:{port}", "kafka_properties": properties}


@pytest.mark.parametrize("way", ["tls", "mutual", "plain", "scram"])
async def test_a_pipeline_runs(secure, way, tmp_path):
    async with Stack(secure, tmp_path) as stack:
        client = await stack.start(app, **reaching(secure, way))
        assert (await client.run("first", "safe")).result == "SAFE"
        await stack.drained()
        assert len(stack.records()) >= 3 and stack.records("inbox.second")
        using = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = %s"
        assert stack.sql(using, "wayline") == [(True,)]


async def test_each_wrong_kafka_credential_is_named(secure, caplog):
    caplog.set_level(logging.INFO, "wayline.librdkafka")
    cases = [
        ("tls", {"ssl.ca.location": secure.files["other-ca"]}, "ssl.ca.location"),
        ("tls", {"ssl.ca.location": "/no/such/file"}, "ssl.ca.location"),
        ("tls", {"security.protocol": "PLAINTEXT"}, "security.protocol"),
        ("mutual", identity(None), "ssl.certificate.location"),
        ("mutual", identity(secure.files["other-client"]), "ssl.certificate.location"),
        ("plain", {"sasl.password": f"{PASSWORD}x"}, "sasl.password"),
        ("scram", {"sasl.password": f"{PASSWORD}x"}, "sasl.password"),
        ("scram", {"sasl.mechanism": "SCRAM-SHA-256"}, "Check sasl.mechanism"),
    ]

    def refusal(way, changes):
        cluster = Cluster(Settings(database_url=secure.database_url, **reaching(secure, way, changes)))
        with pytest.raises(WaylineError) as raised:
            topics.ensure(cluster, [])
        return str(raised.value)

    with ThreadPoolExecutor(len(cases)) as threads:
        messages = list(threads.map(lambda case: refusal(*case[:2]), cases))
    for (*case, remedy), message in zip(cases, messages, strict=True):
        assert remedy in message and "\n" not in message, case
    assert PASSWORD not in "".join(messages) + caplog.text


async def test_each_wrong_postgres_credential_is_named(secure):
    url = secure.database_url
    password = url.partition("@")[0].rpartition(":")[2]
    for wrong, remedy in {
        url.replace(secure.files["ca"], secure.files["other-ca"]): "certificate verify failed.*sslrootcert",
        url.replace(secure.files["ca"], "/no/such/file"): "does not exist.*sslrootcert",
        url.replace(f"@{HOST}", "@other.test") + f"&hostaddr={HOST}": "does not match host name",
        url.replace("verify-full", "disable"): "no encryption.*sslmode",
        url.replace(password, f"{password}x"): "Check the user and password",
    }.items():
        with pytest.raises(WaylineError, match=remedy) as raised:
            await Database(Settings(database_url=wrong, kafka_bootstrap_servers="unused")).open()
        assert password not in str(raised.value)
