import os

import pytest
from hypothesis import HealthCheck, settings

from mindcv_data.files import http
from support.data import write_images
from support.servers import FileServer

settings.register_profile(
    "suite", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("suite")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the real home, a launcher, or any address but loopback."""
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "FSSPEC_", "OMPI_", "RANK_", "MS_ROLE", "MS_WORKER", "SLURM_", "WORLD_SIZE", "PMI_")
        ):
            monkeypatch.delenv(name)
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MINDCV_DATA_MIRRORS", "http://127.0.0.1:0/")  # nothing can listen on port 0
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks PyPI for its version
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(http, "WRONG_ADDRESS_SECONDS", 0.05)
    monkeypatch.setattr(http, "OPENING_SECONDS", 1.0)
    monkeypatch.setattr(http, "OUTAGE_SECONDS", 2.0)


@pytest.fixture
def serve():
    servers = []

    def start(folder, certificate=None):
        servers.append(FileServer(folder, certificate))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "set", *(f"images/{number}.jpg" for number in range(3)))
