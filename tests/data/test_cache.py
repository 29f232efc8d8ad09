import os
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from dehaze_lightning.data.cache import ImageCache
from dehaze_lightning.data.folders.survey import Location, survey_folder
from dehaze_lightning.images.files import read_image
from tests.helpers import photo, save, write_pairs

ONE_IMAGE = photo(0).nbytes + 200


@pytest.fixture
def decoder(monkeypatch, tmp_path):
    monkeypatch.setenv("DEHAZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("dehaze_lightning.data.cache.read_image", decoder := Mock(side_effect=read_image))
    return decoder


def entries():
    return list(Path("cache").glob("pixels-*/*"))


def test_an_image_is_decoded_once_for_all_readers_and_again_when_it_changes(decoder):
    path, first, second = save("a.png", photo(0)), ImageCache(2**20), ImageCache(2**20)
    for cache in (first, second, first):
        np.testing.assert_array_equal(cache(path), photo(0))
    assert decoder.call_count == 1
    np.testing.assert_array_equal(first(save("a.png", photo(1))), photo(1))


def test_it_stays_within_its_capacity_and_drops_only_what_is_idle(decoder):
    paths, cache = [save(f"{scene}.png", photo(scene)) for scene in range(5)], ImageCache(2 * ONE_IMAGE)
    for path in paths * 2:
        cache(path)
    assert (len(entries()), decoder.call_count) == (2, 8)
    for entry in entries():
        os.utime(entry, (0, 0))
    later = ImageCache(2 * ONE_IMAGE)
    for path in paths[3:] * 2:
        later(path)
    assert (len(entries()), decoder.call_count) == (2, 10)


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:1000],
    "zeroed in part": lambda data: data[:200] + bytes(100) + data[300:],
    "one bit": lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:],
    "sides exchanged": lambda data: data.replace(b"(40, 48,", b"(48, 40,"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("while_open", [False, True])
def test_a_damaged_entry_is_made_again(decoder, damage, while_open):
    path, cache = save("a.png", photo(0)), ImageCache(2**20)
    cache(path)
    (entry,) = entries()
    os.utime(entry, (0, 0))  # a file system's clock may not tick within this test
    cache(path)
    if not while_open:
        cache = ImageCache(2**20)
    elif sys.platform == "win32":
        pytest.skip("Windows does not let a mapped file be rewritten")
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    for _ in range(3):
        np.testing.assert_array_equal(cache(path), photo(0))
    assert decoder.call_count == 2


def test_an_entry_under_anothers_name_is_not_believed(decoder):
    paths = [save(f"{scene}.png", photo(scene)) for scene in range(2)]
    for path in paths:
        ImageCache(2**20)(path)
    shutil.copy(*entries())
    np.testing.assert_array_equal([ImageCache(2**20)(path) for path in paths], [photo(0), photo(1)])


def test_damage_to_what_was_learnt_of_files_changes_nothing(decoder):
    location = Location(write_pairs("data", 3))
    expected = survey_folder(location)
    hazy_digest, clear_digest = (each.encode() for each in expected.pairs[0].content.split(":"))
    for damage in (*DAMAGE.values(), lambda data: data.replace(hazy_digest, clear_digest)):
        files = list(Path("cache").glob("probes-*/*"))
        for file in files:
            file.write_bytes(damage(file.read_bytes().ljust(301)))
        assert files and survey_folder(location) == expected


def test_a_cache_that_cannot_be_written_costs_only_time(decoder):
    Path("cache").write_text("in the way")
    np.testing.assert_array_equal(ImageCache(2**20)(save("a.png", photo(0))), photo(0))
