import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import DeformConv2d

from dehaze_lightning import DehazeError, load
from dehaze_lightning.images.files import read_image
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.export import export_onnx
from dehaze_lightning.layers.colour_field import shrink
from dehaze_lightning.layers.cross_attention import CrossPatchAttention
from dehaze_lightning.layers.guided_filter import box_mean
from dehaze_lightning.layers.padding import pad_to_multiple, trim
from dehaze_lightning.layers.portable import adaptive_mean, deformable_conv, grid_sample
from dehaze_lightning.layers.resampling import area_weights, cubic_weights, resample
from dehaze_lightning.layers.windows import from_windows, to_windows
from tests.helpers import dehaze, hazed, randomised, save
from tests.networks.test_networks import network


def in_onnx_runtime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda batch: session.run(None, {"hazy": batch})[0]


def in_openvino(path):
    sys.modules["openvino.tools.ovc"] = None  # Its converter is kept out, because importing that sends telemetry.
    core = import_module("openvino").Core()
    model = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    return lambda batch: model(batch)[0]


def in_opencv(path):
    def run(batch):
        (net := cv2.dnn.readNetFromONNX(str(path))).setInput(batch)
        return net.forward()

    return run


def scenes(height, width):
    """In colour, in grey, and between black bars that are wider than the picture."""
    scene = hazed(cv2.resize(skimage.data.coffee(), (width, height)))
    barred = scene.copy()
    barred[:, : width * 3 // 8] = barred[:, -(width * 3 // 8) :] = 0
    return np.stack([scene, scene[..., [1, 1, 1]], barred])


def assert_agrees_with_predict(path, images):
    for number, image in enumerate(images):
        save(f"in/{number}.png", image)
    dehaze("predict", "in", "-o", "out", "--overwrite")
    expected = np.stack([read_image(Path(f"out/{number}.png")) for number in range(len(images))])
    batch = np.ascontiguousarray(images.transpose(0, 3, 1, 2) / np.float32(255))
    for runtime in (in_onnx_runtime, in_openvino, in_opencv):
        assert np.abs(255 * runtime(path)(batch).clip(0, 1).transpose(0, 2, 3, 1) - expected).max() < 2, runtime


def assert_agrees_with_load(path, module, image):
    batch, expected = np.ascontiguousarray(image.transpose(2, 0, 1)[None] / np.float32(255)), Dehazer(module)(image)
    for runtime in (in_onnx_runtime, in_openvino, in_opencv):
        assert np.abs(255 * runtime(path)(batch)[0].clip(0, 1).transpose(1, 2, 0) - expected).max() < 2, runtime


def test_an_export_of_a_fixed_size_has_no_shapes_left_to_compute():
    dehaze("export", "starter", "-o", "model.onnx", "--size=480x270")
    assert_agrees_with_predict("model.onnx", scenes(270, 480)[2:])
    assert not {"Shape", "Range", "Unsqueeze"} & {node.op_type for node in onnx.load("model.onnx").graph.node}
    assert "such as 1280x720" in dehaze("export", "starter", "-o", "other.onnx", "--size=720p", ok=False).err


@given(before=st.integers(1, 500), after=st.integers(1, 200))
def test_matrices_resize_as_torch_and_opencv_do(before, after):
    image, same = torch.rand(1, 1, before, 3), torch.eye(3)
    torch.testing.assert_close(
        resample(image, cubic_weights(before, after), same), shrink(image, after, 3), atol=1e-4, rtol=0
    )
    expected = cv2.resize(image[0, 0].numpy(), (3, less := min(before, after)), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(resample(image, area_weights(before, less), same)[0, 0], expected, atol=2e-3)


def test_a_network_that_needs_even_sides_is_padded_in_its_export():
    network = torch.nn.Sequential(torch.nn.PixelUnshuffle(2), torch.nn.Conv2d(12, 12, 1), torch.nn.PixelShuffle(2))
    assert export_onnx(network.eval(), Path("model.onnx")) < 1e-5


def test_an_export_takes_any_size_and_batch_in_every_runtime():
    dehaze("export", "starter", "-o", "model.onnx")
    assert_agrees_with_predict("model.onnx", scenes(301, 905))
    session = onnxruntime.InferenceSession("model.onnx")
    for size in ((1, 1), (90, 33)):
        image = torch.rand(1, 3, *size)
        np.testing.assert_allclose(session.run(None, {"hazy": image.numpy()})[0], load().run(image).cpu(), atol=1e-3)
    assert b"site-packages" not in Path("model.onnx").read_bytes()
    assert "--overwrite" in dehaze("export", "starter", "-o", "model.onnx", ok=False).err


def test_a_network_that_cannot_be_exported_says_why():
    with pytest.raises(DehazeError, match="SFSNiD cannot be exported: ONNX Runtime"):
        export_onnx(network("model=sfsnid_nano"), Path("model.onnx"))


def test_regions_of_cross_attention_follow_the_size_in_an_export():
    class Regions(CrossPatchAttention):
        def forward(self, hazy):
            patches = to_windows(pad_to_multiple(hazy, 4).permute(0, 2, 3, 1), 4)
            return trim(from_windows(super().forward(patches), 4).permute(0, 3, 1, 2), hazy)

    regions = randomised(Regions(patch=4, region=16, overlap=4)).eval()
    assert export_onnx(regions, Path("model.onnx")) < 1e-5
    assert b"ScatterND" not in Path("model.onnx").read_bytes()  # its threads race, which only some runs would show
    assert_agrees_with_load("model.onnx", regions, scenes(90, 130)[0])


def test_a_fixed_export_has_none_of_the_operators_that_a_runtime_refuses_or_gets_wrong():
    class Awkward(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.warp = DeformConv2d(3, 3, 3, padding=1)

        def forward(self, hazy):
            small = torch.nn.functional.interpolate(hazy, (8, 8), mode="bicubic", align_corners=True)
            volume, places = adaptive_mean(small, (4, 16))[:, None], 2.4 * hazy.permute(0, 2, 3, 1)[:, None] - 1.2
            read = grid_sample(volume, places, border=False, align_corners=True)[:, 0]
            warped = deformable_conv(self.warp, hazy, 3 * hazy.repeat(1, 6, 1, 1) - 2, hazy.repeat(1, 3, 1, 1))
            return (read + warped + box_mean(hazy, 4) + hazy.mean((1, 2, 3), keepdim=True)) / 3

    torch.manual_seed(0)
    export_onnx(awkward := Awkward().eval(), Path("model.onnx"), size=(20, 30), batch=1)
    assert_agrees_with_load("model.onnx", awkward, scenes(20, 30)[0])
    # OpenCV 4 cannot be installed beside OpenCV 5, so the graph is searched for what it mishandles.
    graph = onnx.load("model.onnx").graph
    assert not {"DeformConv", "GatherND", "GridSample", "Resize"} & {node.op_type for node in graph.node}
    dims = {each.name: each.dims for each in graph.initializer}
    assert max(dims[node.input[1]][0] for node in graph.node if node.op_type.startswith("Reduce")) == 2
    assert {each.i for node in graph.node for each in node.attribute if each.name == "count_include_pad"} == {1}


def test_an_export_that_is_wrong_at_another_size_is_not_written():
    class SizeDependent(torch.nn.Module):
        def forward(self, hazy):
            return hazy * 2 if torch.compiler.is_exporting() else hazy

    with pytest.raises(DehazeError, match="differs from PyTorch"):
        export_onnx(SizeDependent().eval(), Path("model.onnx"))
    assert not Path("model.onnx").exists()
