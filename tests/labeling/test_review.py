"""The review page, in a real browser."""

import csv
import shutil

import cv2
import numpy as np
import pytest
from helpers import make_translating_sequence, write_video
from playwright.sync_api import sync_playwright

from jaxtrack.engine import Track
from jaxtrack.labeling.review import suggest_frames

SEQUENCE = make_translating_sequence(frame_count=20, size=(161, 121))
HOSTILE = '=</script><img src=x onerror="document.title=1">, a'


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def open_frame(browser, path, frame_index):
    page = browser.new_context(offline=True).new_page()
    page.goto(path.as_uri())
    page.fill("#frame", str(frame_index))
    page.press("#frame", "Enter")
    page.wait_for_function("() => video.readyState >= 2 && !video.seeking")
    return page


def draw_and_save(page, box, path):
    area = page.locator("#drawing").bounding_box()
    scale = area["width"] / 162
    x, y, w, h = np.array(box) * scale
    page.mouse.move(area["x"] + x + w, area["y"] + y + h)
    page.mouse.down()
    page.mouse.move(area["x"] + x, area["y"] + y)
    page.mouse.up()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)


def test_drawn_boxes_become_keyframes_of_the_result(cli, browser, tmp_path):
    video = write_video(tmp_path / "clip.mkv", SEQUENCE.frames.images)
    keyframes = tmp_path / "keyframes.csv"
    command = "track", video, "--tracker=wisard", "--out", tmp_path / "out"
    cli(*command)
    page = open_frame(browser, shutil.copy(tmp_path / "out" / "review.html", tmp_path / "alone.html"), 3)
    shown = cv2.imdecode(np.frombuffer(page.locator("#stage").screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB)
    shown = cv2.resize(shown, (162, 122), interpolation=cv2.INTER_AREA)[:121, :161]
    assert np.argmin([np.abs(shown.astype(int) - image).mean() for image in SEQUENCE.frames.images]) == 3
    page.fill("#name", HOSTILE)
    draw_and_save(page, SEQUENCE.boxes[3], keyframes)

    assert cli.json(*command, "--keyframes", keyframes)["targets"] == [{"name": HOSTILE, "frames": 17, "lost": 0}]
    page = open_frame(browser, tmp_path / "out" / "review.html", 12)
    assert page.locator(".name").all_inner_texts() == [HOSTILE] and not page.locator("img").count()
    draw_and_save(page, (100, 70, 30, 40), keyframes)

    assert cli.json(*command, "--keyframes", keyframes)["frames_tracked"] == 8
    rows = {int(row["frame"]): row for row in csv.DictReader((tmp_path / "out" / "boxes.csv").read_text().splitlines())}
    for index, expected in [(3, SEQUENCE.boxes[3]), (11, SEQUENCE.boxes[11]), (12, (100, 70, 30, 40))]:
        np.testing.assert_allclose([float(rows[index][key]) for key in "xywh"], expected, atol=0.4)


def test_suggested_frames_are_the_start_of_a_loss_a_dip_and_a_jump():
    boxes = np.tile([0.0, 0, 10, 10], (100, 1))
    boxes[80:, 0] = 50
    confidence = np.where(np.arange(100) == 20, 0.2, 0.9)
    lost = (np.arange(100) >= 40) & (np.arange(100) < 60)
    track = Track(boxes, confidence, lost, np.full(100, 3), np.zeros(100))
    assert suggest_frames(track) == [(40, "lost from here"), (20, "low confidence"), (80, "the box jumps")]
