from pathlib import Path

import pytest

from dehaze_lightning import DehazeError
from dehaze_lightning.images.files import find_images, read_image
from tests.helpers import photo, save


def test_links_that_lead_nowhere_do_not_end_a_walk():
    save("in/deep/a.png", photo(0))
    links = {"self": "self", "self.png": "self.png", "x": "y", "y": "x", "gone": "absent", "deep/up": ".."}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    assert find_images(Path("in")) == [Path("in/self.png"), Path("in/deep/a.png")]
    with pytest.raises(DehazeError, match=r"self\.png cannot be read"):
        read_image(Path("in/self.png"))
