"""Secrets stay out of payloads, errors and logs."""

import dataclasses
import traceback
from typing import Any

import pytest
from pydantic import BaseModel, RootModel, SecretBytes, SecretStr

from wayline import AsyncClient, Invalid, WaylineError
from wayline.db.database import Database
from wayline.encoding import to_json
from wayline.eventlog.cluster import Cluster
from wayline.settings import load_settings

SECRET = SecretStr("hunter2")


class Login(BaseModel):
    token: Any


@dataclasses.dataclass
class Box:
    inside: Any


@pytest.mark.parametrize(
    "value",
    [
        SECRET,
        SecretBytes(b"hunter2"),
        {"a": [({"b": SECRET},)]},
        {SECRET: 1},
        [Login(token={"deep": Box(Login(token=SECRET))})],
        RootModel[list[SecretStr]]([SECRET]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_secret_in_a_payload_is_refused(value):
    with pytest.raises(Invalid, match="Pass a reference") as refusal:
        to_json(value, "input")
    assert "hunter" not in str(refusal.value)


def shown(refusal, caplog):
    return "".join(traceback.format_exception(refusal.value)) + caplog.text


@pytest.mark.parametrize("odd", ["@", "/", "%", "%ff", "%00", "?", "#", ":", " ", "'", "/x?y=", "@[", "é"])
async def test_no_part_of_a_database_password_is_in_an_error(servers, odd, caplog):
    url = f"postgresql://wayline:hunter{odd}gatherer@{servers.database_url.partition('@')[2]}"
    with pytest.raises(WaylineError, match="WAYLINE_DATABASE_URL") as refusal:
        await Database(load_settings(database_url=url, kafka_bootstrap_servers="unused")).open()
    assert "hunter" not in shown(refusal, caplog) and "gatherer" not in shown(refusal, caplog)


@pytest.mark.parametrize(
    "settings",
    [
        {"DATABASE_URL": "postgresql://wayline:hunter2"},
        {"DATABASE_URL": "host=127.0.0.1 password=hunter2"},
        {"KAFKA_BOOTSTRAP_SERVERS": "user:hunter2@127.0.0.1:1"},
        {"KAFKA_PROPERTIES": '{"sasl.password": "hunter2"'},
        {"KAFKA_PROPERTIES": '["hunter2"]'},
        {"KAFKA_PROPERTIES": '{"sasl.password": "hunter2", "acks": 1}'},
        {"KAFKA_PROPERTIES": '{"sasl.pasword": "hunter2"}'},
        {"KAFKA_PROPERTIES": '{"sasl.jaas.config": "Module required password=hunter2;"}'},
        {"KAFKA_PROPERTIES": '{"security.protocol": "ssl", "ssl.key.pem": "hunter2"}'},
        {
            "KAFKA_PROPERTIES": '{"security.protocol": "ssl", "ssl.keystore.location": "/none", '
            '"ssl.keystore.password": "hunter2\\"\\n"}'
        },
        {"ENCRYPTION_KEYS": "hunter2"},
        {"ENCRYPTION_KEYS_FILE": "hunter2"},
    ],
    ids=str,
)
async def test_a_wrong_setting_is_refused_without_its_secret(servers, settings, monkeypatch, caplog, capfd):
    good = {"DATABASE_URL": servers.database_url, "KAFKA_BOOTSTRAP_SERVERS": servers.bootstrap_servers}
    for name, value in {**good, **settings}.items():
        monkeypatch.setenv(f"WAYLINE_{name}", value)
    with pytest.raises(WaylineError) as refusal:
        Database(loaded := load_settings())
        Cluster(loaded).admin()
    assert "hunter" not in shown(refusal, caplog) + capfd.readouterr().err


@pytest.mark.parametrize(
    ("url", "key"), [("http://me:hunter/2@127.0.0.1:1", None), ("http://127.0.0.1:1", "hunter\n2")]
)
def test_the_client_refuses_a_misplaced_credential_without_showing_it(url, key, caplog):
    with pytest.raises(Invalid) as refusal:
        AsyncClient(url, api_key=key)
    assert "hunter" not in shown(refusal, caplog)
