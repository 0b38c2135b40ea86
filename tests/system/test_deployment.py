"""The compose file, and the image as built from the real Dockerfile."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
import yaml
from naive import blobs, table_of
from running import COMMAND, ROOT, Server, cli

import eventsieve as es
from eventsieve.service.cli.arguments import listening_port
from eventsieve.service.settings import Settings


@pytest.fixture
def services(program):
    def read(*options):
        command = [program("docker-compose"), *options, "config", "--format", "json"]
        return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]

    return read


def test_compose_publishes_on_loopback_and_its_parts_find_each_other(services):
    parts = services()
    ports = {name: [(port["host_ip"], port["target"]) for port in part["ports"]] for name, part in parts.items()}
    assert ports == {
        name: [("127.0.0.1", port)] for name, port in [("eventsieve", 8000), ("prometheus", 9090), ("grafana", 3000)]
    }
    mounts = {name: {mount["target"]: mount["source"] for mount in part["volumes"]} for name, part in parts.items()}
    assert mounts["eventsieve"]["/data"] == "data"

    (job,) = yaml.safe_load(Path(mounts["prometheus"]["/etc/prometheus"], "prometheus.yml").read_text())[
        "scrape_configs"
    ]
    token = Path(parts["eventsieve"]["environment"]["EVENTSIEVE_READ_TOKEN_FILE"])
    assert (job["static_configs"], job["authorization"]) == (
        [{"targets": ["eventsieve:8000"]}],
        {"credentials_file": str(token)},
    )
    assert mounts["prometheus"][str(token.parent)] == mounts["eventsieve"][str(token.parent)] != "data"
    assert str(token.parent) in (ROOT / "Dockerfile").read_text()  # A new volume takes its owner from the image.

    sources = Path(mounts["grafana"]["/etc/grafana/provisioning/datasources"], "prometheus.yml")
    assert yaml.safe_load(sources.read_text())["datasources"][0]["url"] == "http://prometheus:9090"
    home = Path(parts["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert Path(mounts["grafana"][str(home.parent)], home.name).exists()


def test_the_cluster_profile_gives_workers_the_broker_that_it_advertises(services):
    parts = services("--profile", "cluster")
    broker, worker = parts["kafka"], parts["worker"]
    assert [port["host_ip"] for port in broker["ports"]] == ["127.0.0.1"]
    assert f"://{worker['environment']['EVENTSIEVE_KAFKA']}," in broker["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert "ports" not in worker  # Which would keep it from scaling.
    assert "consume" in subprocess.check_output([COMMAND, *worker["command"], "--help"], text=True)


def test_the_demo_feed_of_compose_finds_the_token_and_sends_labels(services, tmp_path):
    feed = services("--profile", "demo")["demo"]
    assert "ports" not in feed
    (tmp_path / "token").write_text("secret\n")
    with Server(tmp_path / "data", "--token", "secret") as server, es.Client(server.url, "secret") as client:
        script = feed["command"][0].replace("$$", "$").replace("/data", str(tmp_path))
        script = script.replace("http://eventsieve:8000", server.url).replace("exec eventsieve", f"exec {COMMAND}")
        shown = subprocess.check_output([*feed["entrypoint"], f"{script} --seconds 1"], text=True)
        assert f"The dashboard is at {server.url}/" in shown
        assert client.efficiency("demo")["labelled"] == client.rates("demo")["kept"] > 0


@pytest.mark.soak
def test_the_image_builds_and_serves(program, tmp_path):
    """Needs root. With no image registry at hand, Debian's Python from debootstrap stands in for the base image."""
    buildah = [program("buildah"), "--storage-driver", "vfs", "--root", str(tmp_path / "storage")]

    def run(*command):
        return subprocess.check_output(command, text=True).strip()

    if not (rootfs := os.environ.get("EVENTSIEVE_TEST_ROOTFS")):
        rootfs = tmp_path / "rootfs"
        run(program("debootstrap"), "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", rootfs)
    base = run(*buildah, "from", "scratch")
    run(*buildah, "add", base, rootfs, "/")
    for trusted in ("/etc/ssl/certs/ca-certificates.crt", "/etc/pip.conf"):  # So that pip works as it does here.
        if Path(trusted).exists():
            run(*buildah, "add", base, trusted, trusted)
    run(*buildah, "config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    run(*buildah, "commit", "--rm", base, "localhost/base")
    options = ["--isolation", "chroot", "--format", "docker", "--build-arg", "BASE=localhost/base"]
    run(*buildah, "build", *options, "--tag", "localhost/eventsieve", ROOT)

    image = json.loads(run(*buildah, "inspect", "localhost/eventsieve"))["Docker"]["config"]
    container, data = run(*buildah, "from", "localhost/eventsieve"), tmp_path / "data"
    data.mkdir()
    os.chown(data, 10001, 0)
    inside = [*buildah, "run", "--isolation", "chroot", "--volume", f"{data}:/data"]
    assert run(*inside, container, "id", "-u") == "10001"
    table, token = table_of(*blobs()), None
    for start in (1, 2):
        command = [*inside, "--env", "EVENTSIEVE_PORT=0", container, *image["Entrypoint"], *image["Cmd"]]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
            try:
                log = ""
                while " ready at " not in log:
                    log += next(process.stderr)
                port, token = log.rpartition(":")[2].strip(), token or re.search(r"now: (\w+)", log)[1]
                run(*inside, "--env", f"EVENTSIEVE_PORT={port}", container, *image["Healthcheck"]["Test"][1:])
                with es.Client(f"http://127.0.0.1:{port}", token) as client:
                    if start == 1:
                        client.train("m", table, label="y", kind="knn")
                        client.activate("t", {"models": {"m": "m"}, "paths": {"p": {"when": "m.score > 0.9"}}})
                    kept = client.send("t", table)["kept"]
                    assert client.read("t").num_rows == start * kept > 0
            finally:
                for pid in reversed(descendants(process.pid)):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def descendants(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(other for file in files for child in file.read_text().split() for other in descendants(int(child)))]


def test_the_port_that_kubernetes_sets_for_a_service_of_this_name_is_ignored(monkeypatch):
    monkeypatch.setenv("EVENTSIEVE_PORT", "tcp://127.0.0.1:80")
    assert Settings.of().port == 8000
    refusal = cli("consume", "t", "--kafka", "unused", "--rate", 1, "--timestamps", status=2).stderr
    assert "choose one of --rate and --timestamps" in refusal  # It has got past the port.
    monkeypatch.setenv("EVENTSIEVE_PORT", "81")
    assert Settings.of().port == listening_port("81") == 81


@pytest.mark.parametrize("tls", [False, True])
def test_the_health_check_of_the_image_passes_only_while_the_service_runs(tmp_path, tls):
    trustme.CA().issue_cert("sieve.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*?CMD (.*?)\n", (ROOT / "Dockerfile").read_text(), re.DOTALL)[1])

    def check():
        environment = os.environ | {"EVENTSIEVE_PORT": str(server.port)}
        return subprocess.run([sys.executable, *arguments], env=environment, cwd=tmp_path).returncode

    with Server(tmp_path / "data", *(["--tls-cert", tmp_path / "server.pem"] if tls else [])) as server:
        assert check() == 0
    assert check() == 1
