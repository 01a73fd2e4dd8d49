"""Rewrite wayline/local/pins/kafka.txt: every jar that the broker needs, with its SHA-256.

Needs Maven (`mvn`). To move to another Kafka, change ROOTS and run `python scripts/pin_kafka.py`.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from wayline.local import pins

# The broker logs nothing without the second.
ROOTS = ["org.apache.kafka:kafka_2.13:4.4.0", "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5"]

DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>wayline</groupId><artifactId>broker</artifactId><version>0</version>
<dependencies>{}</dependencies></project>"""
LISTED = re.compile(r"^\s*([^:\s]+):([^:]+):jar:([^:]+):(?:compile|runtime):(.+?\.jar)", re.MULTILINE)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(POM.format("".join(DEPENDENCY.format(*r.split(":")) for r in ROOTS)))
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename", "-DoutputFile=jars.txt"]
        subprocess.run(["mvn", "-B", "-q", "--strict-checksums", "dependency:list", *options], cwd=folder, check=True)
        listed = LISTED.findall(Path(folder, "jars.txt").read_text())
    pins.write("kafka", {":".join(coordinate): pins.sha256(Path(jar)) for *coordinate, jar in listed})


if __name__ == "__main__":
    main()
