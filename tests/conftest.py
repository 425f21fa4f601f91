import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import mitostroma  # noqa: F401  before any test imports ONNX Runtime, whose telemetry it turns off

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real labelled images and scanner files, which a clone does not include."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def run():
    """Run the real command, and check its exit status and that it printed no traceback."""

    def run_command(*arguments, status=0, **options):
        command = [sys.executable, "-m", "mitostroma", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_command
