"""Sources that can be read only once: standard input, a server on loopback, and iterables."""

import signal
import subprocess
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from helpers import JAXTRACK, make_translating_sequence, read_tree, write_video

from jaxtrack import InputError, load_tracker, open_video, track

SEQUENCE = make_translating_sequence(frame_count=60, size=(170, 100), step=(2, 1))
WISARD = "--tracker=wisard", "--box=20,16,24,20"


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "clip.ts", SEQUENCE.frames.images)


def count_rows(directory):
    path = directory / "boxes.csv"
    return path.read_text().count("\n") - 1 if path.exists() else 0


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *arguments: None)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_piped_and_served_streams_give_the_boxes_of_the_file(cli, video, address, tmp_path):
    cli("track", video, *WISARD, "--out", tmp_path / "file")
    cli("track", f"http://user:secret@{address}/clip.ts?token=secret", *WISARD, "--out", tmp_path / "url")
    subprocess.run([JAXTRACK, "track", "-", *WISARD, "--out", tmp_path / "pipe"], input=video.read_bytes(), check=True)
    assert len({(tmp_path / name / "boxes.csv").read_text() for name in ("file", "url", "pipe")}) == 1
    assert count_rows(tmp_path / "url") == 60 and not any(
        b"secret" in data for data in read_tree(tmp_path / "url").values()
    )
    assert "secret" not in cli.error("track", f"http://user:secret@{address}/none.ts", *WISARD, "--out", tmp_path / "x")


def test_broken_stream_keeps_its_rows(cli, address, tmp_path):
    data = write_video(tmp_path / "clip.mkv", SEQUENCE.frames.images, "ffv1", "bgr0").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(data[: len(data) // 2])
    assert "cut.mkv" in cli.error("track", f"http://{address}/cut.mkv", *WISARD, "--out", tmp_path / "out")
    assert 20 < count_rows(tmp_path / "out") == len(open_video(tmp_path / "out" / "overlay.mp4")) < 40


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_rows_are_written_as_frames_arrive_and_kept_on_a_signal(video, tmp_path, signal_number):
    command = [JAXTRACK, "track", "-", *WISARD, "--out", tmp_path / "out"]
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on "ignore"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, inherited)
        process.stdin.write(video.read_bytes())
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while count_rows(tmp_path / "out") < 30 and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read() and process.wait() == 128 + signal_number
    assert count_rows(tmp_path / "out") >= 30 and (tmp_path / "out" / "review.html").exists()


def test_iterable_is_read_one_frame_at_a_time_into_a_table():
    buffer = np.empty_like(SEQUENCE.frames.read(0))

    def reuse_buffer():
        for image in SEQUENCE.frames.images:
            buffer[:] = image
            yield buffer

    rows = track(load_tracker("wisard"), reuse_buffer(), SEQUENCE.boxes[:1]).to_rows()
    assert rows[0]._asdict() == {
        "frame": 0,
        "target": "0",
        "x": 20,
        "y": 16,
        "w": 24,
        "h": 20,
        "confidence": 1,
        "lost": False,
    }
    assert [list(row[2:6]) for row in rows] == SEQUENCE.boxes.tolist()
    with pytest.raises(InputError, match="no frames"):
        track(load_tracker("wisard"), iter([]), SEQUENCE.boxes[:1])
