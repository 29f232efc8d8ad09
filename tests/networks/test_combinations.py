import pytest
import torch

from dehaze_lightning.config.composing import options
from dehaze_lightning.networks.cost import count_macs
from tests.helpers import dehaze, randomised, result, table, tiny
from tests.networks.test_networks import network

GUNET_ATTENTION = [name for name in options("attention") if not name.startswith("sia")]
SIA_ATTENTION = ["none", "sia_channel", "sia_spatial", "sia"]
ATTENTION = [("gunet_nano", name) for name in GUNET_ATTENTION] + [("sia_mt_nano", name) for name in SIA_ATTENTION]


@pytest.mark.parametrize("conv", options("conv"))
@pytest.mark.parametrize(("model", "attention"), ATTENTION)
def test_every_combination_is_sound(model, attention, conv):
    built = randomised(network(f"model={model}", "model.width=4", f"attention={attention}", f"conv={conv}"), 0.05)
    built = built.to(memory_format=torch.channels_last)
    x = torch.rand(2, 3, 21, 34).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        output = built(x)
    assert output.shape == x.shape
    output.square().mean().backward()
    assert [
        name for name, each in built.named_parameters() if each.grad is None or not each.grad.isfinite().all()
    ] == []
    with torch.no_grad():
        torch.testing.assert_close(built.eval()(x)[1:], built(x[1:]), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("model", "attention"), ATTENTION)
def test_attention_starts_by_changing_nothing_and_its_cost_can_be_counted(model, attention):
    plain, varied = (network(f"model={model}", f"attention={name}") for name in ("none", attention))
    x = torch.rand(2, 3, 24, 24)
    torch.testing.assert_close(varied(x), plain(x))
    assert (count_macs(varied, 24) > count_macs(plain, 24)) == (attention != "none")


@pytest.mark.parametrize(
    "choices",
    [(f"model={model}", f"attention={name}") for model, name in ATTENTION]
    + [(f"conv={name}",) for name in options("conv")],
    ids=" ".join,
)
def test_every_option_trains_and_loads_again(pairs, choices):
    dehaze(*tiny(pairs, *choices, "loss=smooth_l1", "trainer.max_steps=3"))
    scored = dehaze("eval", pairs, "--model=run", "--split=test", "--device=cpu", "--json").json
    assert scored["psnr"] == result()["test"]["psnr"]
    assert ("train/counterfactual" in table("run/metrics.csv")[0]) == ("attention=cal" in choices)


@pytest.mark.parametrize(
    ("model", "attention"), [("gunet_nano", "sia"), ("sia_mt_nano", "cab_ca"), ("sia_mt_nano", "se")]
)
def test_a_model_refuses_the_other_papers_attention(pairs, model, attention):
    refusal = dehaze(*tiny(pairs, f"model={model}", f"attention={attention}"), ok=False).err
    assert f"model={model} cannot use attention={attention}" in refusal
