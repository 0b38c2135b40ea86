import hashlib
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".cache" / "kernels")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, and idle BLAS threads spin.
for _name in [name for name in os.environ if name.startswith("EVENTSIEVE_") and "_TEST_" not in name]:
    del os.environ[_name]


def pytest_make_parametrize_id(val, argname):
    """Bytes make no readable name, and gzip's differ by the second."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("EVENTSIEVE_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped here: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("EVENTSIEVE_TEST_DATA")
    if not folder:
        pytest.skip("set EVENTSIEVE_TEST_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A service that tests share, each with names of its own."""
    from running import Server

    with Server(tmp_path_factory.mktemp("service"), clock=tmp_path_factory.mktemp("clock") / "ahead") as running:
        yield running


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, program):
    """A broker that tests share."""
    from brokers import Kafka

    program("java")
    program("mvn")
    broker = Kafka(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.process.kill()
    broker.process.wait()


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def name(request):
    return "t" + hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:12]
