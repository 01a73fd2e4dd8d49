"""Real monitoring programs: fetched once into Wayline's cache, and run on free loopback ports."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from wayline.local.cache import cached

APP = Path(__file__).with_name("app.py")
DEPLOY = Path(__file__).parents[2] / "deploy"
ROTEL = "rotel==0.0.1a15"


def prometheus(program):
    """From the PATH, or else unpacked from Debian's package. conda-forge's build has no promtool."""

    def fetch(folder):
        subprocess.run(["apt-get", "download", "prometheus", *(["promtool"] * apart)], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, folder], check=True)

    if found := shutil.which(program):
        return found
    assert shutil.which("apt-get"), "Install Prometheus, so that prometheus and promtool are on the PATH."
    apart = b"Package:" in subprocess.run(["apt-cache", "show", "promtool"], capture_output=True).stdout
    return cached("Prometheus", "debian", fetch, print) / "usr/bin" / program


def collector():
    """Rotel, an OpenTelemetry collector whose makers ship it as a wheel."""

    def fetch(folder):
        install = ["uv", "pip", "install", "--no-config", "--no-deps", "--python-version", "3.11"]
        subprocess.run([*install, "--target", folder, ROTEL], check=True)

    return cached("Rotel", ROTEL, fetch, print) / "rotel/rotel-agent"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return f"127.0.0.1:{listening.getsockname()[1]}"


@contextmanager
def running(log, *command):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT) as process:
        try:
            yield
        finally:
            process.kill()


async def monitored_worker(stack, *arguments, **settings):
    worker = await stack.spawn_worker(APP, "--metrics-port", 0, *arguments, **settings)
    worker.url = (await worker.says(r"Metrics are at (http://[\d.:]+)"))[1]
    return worker
