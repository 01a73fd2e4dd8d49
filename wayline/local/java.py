"""Finds a Java that can run Kafka 4, or fetches one."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from wayline.local import conda
from wayline.local.cache import Report

OLDEST = 17


def find_java(report: Report) -> Path:
    home = os.environ.get("JAVA_HOME")
    for candidate in (home and shutil.which(Path(home, "bin", "java")), shutil.which("java")):
        if candidate and _version(candidate) >= OLDEST:
            return Path(candidate).absolute()
    return conda.installed("Java", report) / "lib" / "jvm" / "bin" / "java"


def _version(java: str) -> int:
    """Return 0 for a program that gives no version, such as the placeholder on a Mac that has no Java."""
    try:
        output = subprocess.run([java, "-version"], capture_output=True, timeout=30).stderr
    except (OSError, subprocess.TimeoutExpired):
        return 0
    found = re.search(rb'version "(\d+)', output)
    return int(found[1]) if found else 0
