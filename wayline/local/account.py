"""Postgres refuses to run as root. This finds a way to run it as someone else, with no change to the machine."""

import os
import pwd
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wayline.local.errors import LocalError


@dataclass(frozen=True)
class Account:
    owner: int
    prefix: list[str] = field(default_factory=list)  # Goes before the command.
    options: dict[str, Any] = field(default_factory=dict)  # For `subprocess.Popen`.

    def give(self, folder: Path) -> None:
        if folder.stat().st_uid != self.owner:
            # The folder goes last, so that an interrupted change is taken up again.
            for path in [*folder.rglob("*"), folder]:
                os.chown(path, self.owner, -1, follow_symlinks=False)

    def can_run(self, program: Path, folder: Path) -> bool:
        command = [*self.prefix, "/bin/sh", "-c", 'cd "$1" && "$0" --version', str(program), str(folder)]
        try:
            return subprocess.run(command, capture_output=True, cwd="/", **self.options).returncode == 0
        except OSError:
            return False


def unprivileged(program: Path, folder: Path) -> Account:
    """Return an account that is not root, and that can run `program` and reach `folder`."""
    if os.geteuid() != 0:
        return Account(os.geteuid())
    nobody = pwd.getpwnam("nobody")
    uid, gid = nobody.pw_uid, nobody.pw_gid
    # Without the secure bit, access(2) would ignore the capability.
    see_all = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--securebits=+no_setuid_fixup"]
    for account in (
        # In a user namespace, root goes by another id and the files stay root's.
        Account(0, ["unshare", "--user", "--map-user=1000", "--map-group=1000"]),
        Account(uid, options={"user": uid, "group": gid, "extra_groups": []}),
        Account(uid, ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", *see_all]),
    ):
        if account.can_run(program, folder):
            return account
    raise LocalError(
        f"Postgres will not run as root, and the user 'nobody' cannot run {program} or reach {folder}. Run Wayline "
        "as another user, or put WAYLINE_CACHE_DIR and the data folder where anyone can reach them, such as /var/tmp."
    )
