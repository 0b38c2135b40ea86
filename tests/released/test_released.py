"""What a release stored opens whole, and answers as it did then."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
from make import MODELS, PAGES, ROUTES, events, post
from running import Server

import eventsieve as es


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def read(file):
    return pa.ipc.open_stream(file.read_bytes()).read_all()


def timeless(answer):
    """Without the rates, which fall as time goes by."""
    if isinstance(answer, dict):
        return {key: timeless(value) for key, value in answer.items() if "_hz" not in key and key != "seconds"}
    return answer


def roughly(answer):
    """Another CPU may round otherwise."""
    if isinstance(answer, dict):
        return {key: roughly(value) for key, value in answer.items()}
    if isinstance(answer, list):
        return list(map(roughly, answer))
    return pytest.approx(answer, rel=1e-9) if isinstance(answer, float) else answer


def check_folder(server, released):
    answers = json.loads((released / "answers" / "answers.json").read_text())
    for route in ROUTES:
        assert timeless(server.http.get(route).json()) == roughly(timeless(answers[route])), route
    for name, query in PAGES.items():
        assert server.client.read(**query).equals(read(released / "answers" / f"{name}.arrows")), name
    for name in ("rich", "flat"):
        repeated = post(server, name, 4)
        assert repeated.headers["Idempotent-Replayed"] == "true"
        assert repeated.json() == answers[f"{name}-4"]
        assert post(server, name, 5).json() == answers[f"{name}-5"]
    assert server.client.replay("rich") == answers["replay"]


@pytest.mark.parametrize("name", [*MODELS, "onnx"])
def test_a_model_file_gives_the_same_card_and_scores(released, name):
    model = es.load_model(released / "models" / f"{name}.sieve")
    facts = json.loads((released / "models" / f"{name}.json").read_text())
    assert {"card": model.card, "digest": model.digest} == facts
    scores, expected = model.score(events(101, 50)), read(released / "models" / f"{name}.arrows")
    assert scores.schema == expected.schema
    assert scores.to_pydict() == roughly(expected.to_pydict())


def test_a_data_folder_gives_the_same_answers_and_goes_on_with_its_state(released, tmp_path):
    with Server(shutil.copytree(released / "data", tmp_path / "data"), archive_seconds=1e9) as server:
        check_folder(server, released)


KILLED_HALF_WAY = """
import os, pathlib, sys
from eventsieve.service.store import database, migrations

def copy_and_die(connection, copy=migrations._copy_chunks):
    connection.execute("PRAGMA cache_size = 1")  # So that the unfinished work reaches the disk.
    copy(connection)
    os.kill(os.getpid(), 9)

migrations._copy_chunks = copy_and_die
database.Database(pathlib.Path(sys.argv[1]))
"""


def test_a_migration_that_is_killed_half_way_loses_nothing(released, tmp_path):
    folder = shutil.copytree(released / "data", tmp_path / "data")
    assert subprocess.run([sys.executable, "-P", "-c", KILLED_HALF_WAY, folder]).returncode == -9
    with Server(folder, archive_seconds=1e9) as server:
        check_folder(server, released)
