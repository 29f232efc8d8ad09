"""A network is treated by what it declares, and never by what its attributes happen to be called."""

from dataclasses import fields

import numpy as np
import pytest
import torch
from torch import nn

from dehaze_lightning import load
from dehaze_lightning.images.pixels import to_tensor
from dehaze_lightning.layers.capabilities import Capabilities, capabilities_of
from tests.helpers import dehaze, photo, result, tiny

NAMES = [
    *(field.name for field in fields(Capabilities)),
    *("capabilities", "field", "detailed", "checkpointing", "learned", "details", "prediction", "quantiser"),
]


class Plain(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, 3, 1))

    def forward(self, hazy):
        return hazy + self.body(hazy)


class WithLayers(Plain):
    def __init__(self, width):
        super().__init__(width)
        for name in NAMES:
            setattr(self, name, nn.Identity())

    def forward(self, hazy):
        return super().forward(self.checkpointing(self.field(hazy)))


class WithValues(Plain):
    def __init__(self, width):
        super().__init__(width)
        for name in NAMES:
            setattr(self, name, 3)

    def forward(self, hazy):
        assert self.checkpointing == 3
        return super().forward(hazy)


@pytest.mark.parametrize("name", ["WithLayers", "WithValues"])
def test_attribute_names_change_neither_training_nor_loading(pairs, tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text("{_target_: null, width: 4}")
    for each in ("Plain", name):
        dehaze(*tiny(pairs, "model=mine", f"model._target_={__name__}.{each}", f"run_dir={each}"), "--config-dir=.")
    assert result(name)["test"] == result("Plain")["test"]
    dehazer, image = load(name, trust=["tests"], device="cpu"), photo(0).astype(np.float32) / 255
    with torch.no_grad():
        expected = dehazer.network(to_tensor(image)[None])[0].clamp(0, 1).permute(1, 2, 0)
    np.testing.assert_allclose(dehazer(image), expected, atol=1e-5)


def test_the_short_forms_still_declare():
    class Short(Plain):
        provides, needs_teacher, shares_context = ("features",), True, True

        def detailed(self, hazy, clear, teacher):
            return {"output": self(hazy), "features": hazy}

    assert capabilities_of(Short(1)) == Capabilities(provides=("features",), needs_teacher=True, shares_context=True)


def test_a_layer_called_detailed_does_not_complete_a_declaration():
    network = Plain(1)
    network.provides, network.detailed = ["depth"], nn.Identity()
    assert capabilities_of(network) == Capabilities()
