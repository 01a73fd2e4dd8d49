"""The demo runs from an installed copy, outside the checkout, beside a package that owns the name `agents`."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_beside_openai_agents(source, tmp_path):
    ours = ("VIRTUAL_ENV", "PYTHONPATH", "WAYLINE_DATABASE_URL", "WAYLINE_KAFKA_BOOTSTRAP_SERVERS")
    env = {name: value for name, value in os.environ.items() if name not in ours}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    requirement = f"wayline @ git+{ROOT.as_uri()}"
    if source == "wheel":
        run("uv", "build", "--wheel", "--out-dir", "dist", ROOT)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run("uv", "venv", "env")
    run("uv", "pip", "install", "--python", "env", requirement, "openai-agents")
    both = "from agents import Runner; import wayline.demo; print(wayline.demo.__file__)"
    assert run("env/bin/python", "-c", both).startswith(str(tmp_path))
    assert "Verdict: changes requested" in run("env/bin/wayline", "demo")
