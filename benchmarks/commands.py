"""How long the commands keep a person waiting. Run `python -m benchmarks.commands`, once the caches are warm."""

import os
import statistics
import subprocess
import sys
import time

from tests.servers import data_folder

WAYLINE = [sys.executable, "-m", "wayline"]
ENV = {name: value for name, value in os.environ.items() if not name.startswith("WAYLINE_") or "CACHE" in name}


def timed(folder, *arguments):
    start = time.perf_counter()
    subprocess.run([*WAYLINE, *arguments], cwd=folder, env=ENV, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with data_folder() as folder:
        for data in ("new", "existing"):
            start = time.perf_counter()
            command = [*WAYLINE, "dev", "wayline.demo", "--port", "0"]
            with subprocess.Popen(command, cwd=folder, env=ENV, stdout=subprocess.PIPE, text=True) as dev:
                try:
                    assert any("Wayline is ready" in line for line in dev.stdout)
                    print(f"wayline dev, {data} data: ready in {time.perf_counter() - start:.1f} s")
                    timed(folder, "submit", "review", "x = 1", "--id", data, "--wait")
                    for arguments in (["--help"], ["status", data]):
                        median = statistics.median(timed(folder, *arguments) for _ in range(11))
                        print(f"wayline {arguments[0]}: {median * 1000:.0f} ms, the median of 11 processes")
                finally:
                    dev.terminate()
                    dev.communicate()


if __name__ == "__main__":
    main()
