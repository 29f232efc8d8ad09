import threading
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from dehaze_lightning.images.read_ahead import ReadAhead
from dehaze_lightning.images.recording import Frame
from dehaze_lightning.images.sound import Sound
from tests.helpers import dehaze
from tests.inference.camera import FPS, Camera
from tests.inference.films import beeps, frames


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("dehaze_lightning.images.video.SILENCE_SECONDS", 2)
    monkeypatch.setattr("dehaze_lightning.images.recording._RETRY_SECONDS", 0.05)
    monkeypatch.setattr("dehaze_lightning.images.read_ahead._MOST_WAITING", 1000)  # A busy machine must drop nothing.


@pytest.mark.parametrize("dropout", ["close", "stall"])
def test_a_camera_that_comes_back_is_rejoined_with_its_sound_in_step(dropout):
    camera = Camera((3 * FPS, dropout), (2 * FPS, "close"))
    said = dehaze("predict", camera.url, "-o", "a.mkv", "--model=identity", "--wait=2.5").err
    assert all(words in said for words in ("dropped out at 3.0 s", "is back", "Wrote 1 file"))
    assert "s3cret" not in said
    times = np.array([frame.time for frame in frames("a.mkv")])
    np.testing.assert_allclose(times, np.arange(5 * FPS) / FPS, atol=0.002)
    np.testing.assert_allclose(beeps("a.mkv"), range(5), atol=0.002)


def test_what_a_camera_sent_before_it_fell_silent_is_kept_and_named():
    camera = Camera((3 * FPS, "stall"))
    said = dehaze("predict", camera.url, "-o", "out", "--model=identity", "--format=mp4", "--wait=0", ok=False).err
    (kept,) = Path("out").iterdir()
    assert f"fell silent and did not come back. What was done is in {kept}" in said
    assert "Wrote 0" not in said
    assert len(frames(kept)) == 3 * FPS


def items(count, *, seconds_each):
    for number in range(count):
        yield Frame(None, number * seconds_each, seconds_each)
        yield Sound(0, number * seconds_each, seconds_each, b"")


def test_frames_that_cannot_be_kept_up_with_are_dropped_and_counted_and_sound_is_not(monkeypatch):
    monkeypatch.setattr("dehaze_lightning.images.read_ahead._MOST_WAITING", 5)
    has_all_come = threading.Event()

    def camera():
        yield from items(100, seconds_each=Fraction(1, 1000))
        has_all_come.set()

    with ReadAhead(camera(), threading.Event(), is_live=True) as queue:
        has_all_come.wait()
        given = list(queue.until(lambda: False))
    assert [item.time * 1000 for item in given if isinstance(item, Frame)] == [95, 96, 97, 98, 99]
    assert (queue.dropped, len(given)) == (95, 105)


def test_a_source_that_replays_faster_than_real_time_loses_nothing(monkeypatch):
    monkeypatch.setattr("dehaze_lightning.images.read_ahead._MOST_WAITING", 5)
    with ReadAhead(items(100, seconds_each=Fraction(60)), threading.Event(), is_live=True) as queue:
        time.sleep(0.1)
        assert (len(list(queue.until(lambda: False))), queue.dropped) == (200, 0)
