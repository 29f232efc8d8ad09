"""The attention and conv groups reach the network, both through the command line and through Hydra alone."""

from pathlib import Path

import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

from dehaze_lightning import load
from dehaze_lightning.config.composing import CONFIG_FOLDER, options
from dehaze_lightning.networks.gunet import GUNet
from tests.helpers import dehaze, result, tiny
from tests.networks.test_combinations import ATTENTION
from tests.networks.test_networks import NANO_MODELS, network

CHOICES = [
    *([f"model={name}"] for name in (*NANO_MODELS, "ccdf_gunet", "sia_mt", "gunet_t", "field_net", "aod_net", "dcp")),
    *([f"model={model}", f"attention={name}"] for model, name in ATTENTION),
    *(["model=sia_mt_nano", f"conv={name}"] for name in options("conv")),
    ["attention.block_attention.patch=4", "conv.first_conv.kernel_size=5", "data.crop=32"],
]


class WithActivation(GUNet):
    def __init__(self, *, activation, **arguments):
        super().__init__(**arguments)
        self.last_conv = torch.nn.Sequential(activation(), self.last_conv)


class WithRequiredPart(GUNet):
    def __init__(self, *, width, block_attention):
        super().__init__(width=width, depth=1, block_attention=block_attention)


def write(path, text):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("choices", CHOICES, ids=" ".join)
def test_instantiating_the_model_section_builds_the_whole_network(choices):
    with initialize_config_dir(str(CONFIG_FOLDER), version_base=None):
        config = compose("config", choices)
    with torch.device("meta"):
        assert repr(instantiate(config.model)) == repr(network(*choices))


def test_a_run_counts_each_part_once(pairs):
    dehaze(*tiny(pairs, "attention=ca"))
    counted = {key for key in result()["identity"] if key.startswith("model.")}
    assert counted == {"model._target_", "model.width", "model.depth"}


@pytest.mark.parametrize("override", ["model.block_attention=null", "model.block_attention.patch=4"])
def test_a_part_that_would_be_ignored_is_refused(pairs, override):
    assert "attention.block_attention instead" in dehaze(*tiny(pairs, "attention=cab", override), ok=False).err


def test_a_users_attention_file_may_have_new_keys(pairs):
    write("mine/attention/mine.yaml", "activation: {_target_: torch.nn.Tanh, _partial_: true}")
    dehaze(*tiny(pairs, f"model._target_={__name__}.WithActivation", "attention=mine"), "--config-dir=mine")
    assert isinstance(load("run", trust=["tests"]).network.last_conv[0], torch.nn.Tanh)


@pytest.mark.parametrize("attention", ["none", "se"])
def test_a_users_model_file_may_give_a_part_a_default(pairs, attention):
    write("mine/model/mine.yaml", f"{{_target_: {__name__}.WithRequiredPart, width: 4, block_attention: null}}")
    dehaze(*tiny(pairs, "model=mine", f"attention={attention}"), "--config-dir=mine")
    assert result()["identity"]["model.block_attention"] is None
