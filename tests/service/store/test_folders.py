"""Who can read the data folder, and an archive on a disk that is not mounted."""

import os
import shutil
import stat
import tarfile

import pyarrow as pa
import pytest
from running import ROOT, Server, cli, eventually

import eventsieve as es

ALL = {"paths": {"all": {}}}


def readable_by_others(folder):
    """The files that another user could read, given a way into the folder."""
    for path in folder.iterdir():
        mode = path.stat().st_mode
        if path.is_dir() and mode & (stat.S_IXGRP | stat.S_IXOTH):
            yield from readable_by_others(path)
        elif path.is_file() and path.stat().st_size and mode & (stat.S_IRGRP | stat.S_IROTH):
            yield path


def test_only_the_owner_can_read_an_open_folder_of_an_earlier_release_its_linked_archive_and_its_backup(tmp_path):
    with tarfile.open(ROOT / "tests" / "released" / "0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "data"
    disk = (folder / "archive").rename(tmp_path / "disk")
    (folder / "archive").symlink_to(disk)
    strangers = [folder / "notes.txt", disk / "notes.txt"]
    for file in strangers:
        file.write_text("someone else's")
    for path in (folder, disk, *folder.rglob("*"), *disk.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    with Server(folder, prefix=["sh", "-c", 'umask 022 && exec "$@"', "sh"]) as server:
        server.client.activate("new", ALL)
        server.client.send("new", {"x": [1]})
        server.client.archive("new")
        server.client.upload("new", es.train({"x": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0))
        server.http.post("/v1/models/new?label=y", content="x,y\n0,0\n1,1\n", headers={"Prefer": "respond-async"})
        assert list(folder.glob("training/*/events"))
        assert sorted(readable_by_others(folder)) == [folder / "archive" / "notes.txt", folder / "notes.txt"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, disk)] == [0o755, 0o755]
    cli("backup", tmp_path / "copy", "--data", folder)
    assert list(readable_by_others(tmp_path / "copy")) == []


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_an_archive_that_is_not_mounted_is_never_taken_for_an_empty_one(tmp_path, mount_point_stays):
    folder = tmp_path / "data"
    disk = tmp_path / "disk"
    folder.mkdir()
    disk.mkdir()
    (folder / "archive").symlink_to(disk)
    with Server(folder) as server:
        server.client.activate("t", ALL)
        server.client.send("t", {"event": [1, 2]})
        server.client.archive("t")
    disk.rename(tmp_path / "unmounted")
    if mount_point_stays:
        disk.mkdir()
    assert "mount their disk" in cli("backup", tmp_path / "copy", "--data", folder, status=1).stderr
    assert not (tmp_path / "copy").exists()

    with Server(folder, archive_seconds=0.05, retention_bytes=1) as server:
        server.client.activate("other", ALL)
        for trigger in ("t", "other"):
            server.client.send(trigger, {"event": [3]})
        for task in ("archive t/events", "archive other/events", "apply the retention"):
            eventually(lambda task=task: f"cannot {task}" in "".join(server.log))
        refusal = server.http.get("/v1/triggers/t/events")
        assert (refusal.status_code, "mount its disk" in refusal.json()["detail"]) == (503, True)
        assert not list(disk.glob("*"))
    with Server(folder, archive_seconds=0.05) as server:
        os.replace(tmp_path / "unmounted", disk)
        server.client.archive("t")
        assert server.client.read("t")["event"].to_pylist() == [1, 2, 3]


def test_a_backup_fails_for_any_listed_file_that_is_missing(tmp_path):
    folder = tmp_path / "data"
    with Server(folder) as server:
        server.client.upload("deleted", es.train({"x": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0))
        server.client.upload("m", server.client.download("deleted"))
        server.http.delete("/v1/models/deleted").raise_for_status()
        server.client.activate("t", ALL)
        server.client.send("t", {"x": pa.array(["a"]).dictionary_encode()})
        server.client.archive("t")
    for pattern in ("models/*", "archive/t/events/*", "archive/t/events-arrow/*"):
        (file,) = folder.glob(pattern)
        file.rename(tmp_path / "away")
        assert file.name in cli("backup", tmp_path / "copy", "--data", folder, status=1).stderr
        cli("backup", tmp_path / "copy", "--data", folder, "--skip-missing")
        shutil.rmtree(tmp_path / "copy")
        (tmp_path / "away").rename(file)
