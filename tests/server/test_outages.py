"""A server whose disk fills, whose processes die, or whose clients stall."""

import resource
import shutil
import signal
import socket
import stat
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import factorloom as fl
from factorloom._server import copies, running

HEAD = (
    b"POST /models/sparse/predict HTTP/1.1\r\nHost: localhost\r\n"
    b"Content-Type: application/json\r\nContent-Length: 12\r\n\r\n"
)
BODY = b'{"rows": []}'


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def begin_request(server):
    """A connection on which a worker is waiting for the body."""
    connection = connect(server, HEAD[:-2] + b"Expect: 100-continue\r\n\r\n")
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    return connection


def refuses_connections(server):
    try:
        connect(server).close()
    except ConnectionError:
        return True
    return False


def is_known(server, user):
    return bool(server.client.get("/models/town/visited", params={"user": user}).json()["places"])


def health(server):
    response = server.client.get("/health")
    assert response.status_code == 200
    return response.json()["status"]


@pytest.mark.slow
def test_a_forget_that_finds_no_room_is_shown_as_stale_and_retried(serve, models, tmp_path, until):
    path = Path(shutil.copy(models / "town.safetensors", tmp_path))
    server = serve(path)
    supervisor = psutil.Process(server.process.pid)
    supervisor.rlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, resource.RLIM_INFINITY))

    fl.load(path).forget("u3").save(path)
    until(lambda: "Kept the old town" in server.log.read_text())
    assert "cannot write the workers' copy" in server.log.read_text()
    assert is_known(server, "u3")
    assert health(server) == "stale"
    assert server.metric('factorloom_model_stale{model="town"}') == 1

    supervisor.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    until(lambda: "Took up the new town" in server.log.read_text())
    assert not is_known(server, "u3")
    assert health(server) == "ok"
    assert server.metric('factorloom_model_stale{model="town"}') == 0
    assert server.metric('factorloom_reloads_total{model="town",outcome="refused"}') == 1
    until(lambda: len(server.mapped_copies()) == 1)  # The copy that held the user has gone.


@pytest.mark.slow
def test_a_cleaner_finds_nothing_and_a_killed_server_leaves_nothing(
    serve, models, tmp_path, monkeypatch, until
):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    path = Path(shutil.copy(models / "sparse.safetensors", tmp_path))
    server = serve(path)
    rows = [{"features": "0:1:1"}]
    answer = server.post("sparse/predict", rows=rows)
    requests = 'factorloom_request_seconds_count{model="sparse",route="predict",status="200"}'
    assert server.metric(requests) == 1
    assert list(temporary.iterdir()) == []

    temporary.rmdir()
    server.workers()[0].kill()
    until(lambda: "a worker process was ended by signal 9" in server.log.read_text())
    assert server.post("sparse/predict", rows=rows) == answer
    assert server.metric(requests) == 2

    children = psutil.Process(server.process.pid).children()
    with begin_request(server):
        server.process.kill()
        until(
            lambda: not any(child.is_running() and child.status() != "zombie" for child in children)
        )


@pytest.mark.slow
def test_a_server_that_can_start_no_worker_ends_with_the_cause(serve, models):
    server = serve(models / "sparse.safetensors")
    psutil.Process(server.process.pid).rlimit(resource.RLIMIT_NOFILE, (3, 3))
    server.workers()[0].kill()
    assert server.process.wait(120) == 2
    assert "no worker is left" in server.log.read_text()
    assert "Too many open files" in server.log.read_text()


@pytest.mark.slow
def test_on_sigterm_the_port_closes_first_and_begun_requests_may_finish(serve, models, until):
    server = serve(models / "sparse.safetensors", "--workers", 2)
    with begin_request(server) as finishing, begin_request(server), begin_request(server):
        server.process.terminate()
        until(lambda: refuses_connections(server))
        finishing.sendall(BODY)
        assert finishing.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(120) == 128 + signal.SIGTERM
    assert "Dropped the requests that were unfinished" in server.log.read_text()
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_stalled_connections_are_closed(serve, models):
    server = serve(models / "sparse.safetensors")
    stalled = [connect(server) for _ in range(100)]
    stalled += [connect(server, sent) for sent in (HEAD[:30], HEAD, HEAD + BODY[:5])]
    after_a_reply = connect(server, HEAD + BODY)
    assert after_a_reply.recv(12) == b"HTTP/1.1 200"
    after_a_reply.sendall(b"\r\n")
    for connection in (*stalled, after_a_reply):
        with connection:
            while connection.recv(1000):  # It raises TimeoutError if the server never closes it.
                pass
    assert health(server) == "ok"
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("folder", [".", "missing"])
def test_a_copy_is_private_and_has_no_name_with_or_without_a_temporary_folder(
    tmp_path, monkeypatch, folder
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    weights = np.arange(1000.0)
    copy = copies.ModelCopy("ads", "click", "", copies.write_copy({"weights": weights}))
    status = Path(f"/dev/fd/{copy.descriptor}").stat()
    mapped = copies.map_copy(copy)
    copy.close()
    assert stat.S_IMODE(status.st_mode) == 0o600
    assert status.st_nlink == 0
    np.testing.assert_array_equal(mapped["weights"], weights)


def test_several_workers_are_refused_on_windows(cli, models, monkeypatch):
    monkeypatch.setattr(running, "sys", SimpleNamespace(platform="win32"))
    refusal = cli("serve", models / "ads.safetensors", "--workers", 2, "--port", 0, status=2).err
    assert "--workers must be 1 on Windows" in refusal
