"""A local Postgres that only the holder of its password can use."""

import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from wayline.local.account import Account, unprivileged
from wayline.local.ports import HOST
from wayline.local.server import Server, write_private

USER = "wayline"

SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    "max_connections": 300,
}


class Postgres(Server):
    """`settings` may be changed between starts. `bin_dir` holds `pg_dump`, `psql` and the rest."""

    stop_signal = signal.SIGINT  # The "fast" shutdown, which does not wait for clients to leave.
    bin_dir: Path

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        super().__init__("Postgres", folder)
        self.settings = dict(settings)
        self._password = folder / "password"
        self._pid_file = self.data / "postmaster.pid"

    @property
    def url(self) -> str:
        return f"postgresql://{USER}:{self._password.read_text()}@{HOST}:{self.port}/postgres"

    def _signature(self) -> list[str]:
        return ["-c", "cluster_name=wayline", "-D", str(self.data)]

    def _launch(self) -> None:
        # Under root the server may run as another user, who must pass through to its data. All inside is private.
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o711)
        program = self.bin_dir / "postgres"
        account = unprivileged(program, self.folder)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        options = {"cwd": self.folder, "env": environment | {"LC_ALL": "C"}, **account.options}
        if not self.data.exists():
            self._create(account, options)
        account.give(self.data)
        self._drop_stale_pid_file()
        settings = [f"--{name}={value}" for name, value in {**SETTINGS, **self.settings, "port": self.port}.items()]
        self._spawn([*account.prefix, program, *settings, *self._signature()], **options)

    def _create(self, account: Account, options: dict[str, Any]) -> None:
        """Make the cluster aside and move it into place, so that an interruption leaves no half-made one."""
        if not self._password.exists():
            write_private(self._password, secrets.token_hex(16))
        for abandoned in self.folder.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=self.folder) as name:
            draft = Path(name)
            password = shutil.copy(self._password, draft)
            account.give(draft)
            access = [f"--username={USER}", f"--pwfile={password}", "--auth=scram-sha-256"]
            initdb = [self.bin_dir / "initdb", *access, "--encoding=UTF8", "--locale=C", draft / "data"]
            self._set_up([*account.prefix, *map(str, initdb)], **options)
            (draft / "data").rename(self.data)

    def _drop_stale_pid_file(self) -> None:
        """Postgres will not start while any process has the pid of a killed server, be it a zombie or a stranger."""
        with suppress(OSError, IndexError, ValueError, psutil.Error):
            if self.data.samefile(psutil.Process(int(self._pid_lines()[0])).cwd()):
                return
        self._pid_file.unlink(missing_ok=True)

    def _is_ready(self) -> bool:
        lines = self._pid_lines()
        return len(lines) >= 8 and lines[0] == str(self.pid) and lines[7].strip() == "ready"

    def _pid_lines(self) -> list[str]:
        try:
            return self._pid_file.read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return []
