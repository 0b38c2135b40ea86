"""Training on the service: progress, cancelling and limits."""

import os
import time

import numpy as np
import pytest
from naive import blobs, table_of
from running import Server

import eventsieve as es

SMALL = table_of(*blobs())
#: Its training would take minutes.
ENDLESS = {"events": table_of(*blobs(30_000, 12)), "label": "y", "degree": 3, "cv": 100, "C": 1, "scale": "standard"}


def until(client, job, stage):
    while (job := client.job(job["id"]))["stage"] != stage:
        assert job["status"] in ("queued", "running"), job
        time.sleep(0.02)
    return job


def test_a_job_shows_progress_and_can_be_cancelled_while_the_trigger_serves(server, name):
    client = server.client
    client.activate(name, {"paths": {"p": {"when": "x0 > 0"}}})
    running, waiting = client.start_training(name, **ENDLESS), client.start_training(name, SMALL, label="y")
    assert 0 < until(client, running, "validating")["progress"] < 1
    assert client.send(name, SMALL)["kept"] == np.sum(SMALL["x0"].to_numpy() > 0)
    assert client.job(waiting["id"])["status"] == "queued"
    assert [client.cancel(job["id"])["status"] for job in (waiting, running)] == ["cancelled"] * 2
    assert not any((server.folder / "training").iterdir())
    shares = []
    assert client.train(name, SMALL, label="y", progress=lambda stage, share: shares.append(share))["version"] == 1
    assert shares == sorted(shares)
    jobs = [job for job in server.http.get("/v1/jobs").json() if job["name"] == name]
    assert [job["status"] for job in jobs] == ["cancelled", "cancelled", "done"]
    assert server.http.delete(f"/v1/jobs/{jobs[-1]['id']}").status_code == 409


@pytest.mark.parametrize(
    ("setting", "value", "options"),
    [
        ("max_training_seconds", 1, ENDLESS),
        (
            "max_training_bytes",
            1_500_000_000,
            ENDLESS | {"kind": "linear", "degree": 4, "events": table_of(*blobs(200_000, 12))},
        ),
        ("max_model_bytes", 5000, {"events": SMALL, "label": "y", "cv": 0}),
    ],
)
def test_training_past_a_limit_is_refused_and_the_service_goes_on(tmp_path, setting, value, options):
    with Server(tmp_path, env={f"EVENTSIEVE_{setting.upper()}": str(value)}) as server:
        with pytest.raises(es.ServiceError, match=setting) as refusal:
            server.client.train("m", **options)
        assert refusal.value.status == 413
        assert server.http.get("/v1/models").json() == []
        upload = server.http.put("/v1/models/m", content=es.train(SMALL, label="y", cv=0).to_bytes())
        assert upload.status_code == (413 if setting == "max_model_bytes" else 201)


def test_the_service_trains_where_the_system_refuses_a_memory_limit(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"""
import resource
def refuse(which, limits, allowed=resource.setrlimit):
    if which != resource.RLIMIT_DATA:
        return allowed(which, limits)
    open({str(tmp_path / "refused")!r}, "w").close()
    raise ValueError("current limit exceeds maximum limit")
resource.setrlimit = refuse
"""
    )
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    with Server(tmp_path / "data", env={"PYTHONPATH": path}) as server:
        assert server.client.train("m", SMALL, label="y", cv=0)["version"] == 1
    assert (tmp_path / "refused").exists()


def test_a_start_removes_what_a_job_left_and_nothing_else(tmp_path):
    for name in ("0123456789abcdef", "mine"):
        (tmp_path / "training" / name).mkdir(parents=True)
    with Server(tmp_path):
        assert [path.name for path in (tmp_path / "training").iterdir()] == ["mine"]
