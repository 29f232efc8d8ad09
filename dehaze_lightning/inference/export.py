"""Writing a network as ONNX with a free height and width."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.errors import DehazeError
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.storage import write_bytes

_TRACED, _CHECKED = (328, 408), ((37, 50), (301, 523))
_TOLERANCE = 1e-3  # a quarter of an 8-bit level


def export_onnx(network: nn.Module, path: Path) -> float:
    """Writes the file only if ONNX Runtime agrees with PyTorch at two other sizes. Returns the largest difference."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise DehazeError("Export needs the onnx extra: pip install 'dehaze-lightning[onnx]'.")
    name = type(network).__name__
    if reason := capabilities_of(network).cannot_export:
        raise DehazeError(f"{name} cannot be exported: {reason}.")
    try:
        model = _traced(network)
        worst = _largest_difference(network, model)
    except Exception as error:  # the exporter and the runtime each have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise DehazeError(f"{name} cannot be exported with a free size: {cause}") from error
    if not worst <= _TOLERANCE:
        raise DehazeError(f"The exported {name} differs from PyTorch's by {worst:.2g}, so it was not written.")
    write_bytes(path, model)
    return worst


def _traced(network: nn.Module) -> bytes:
    for library in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (_scene(*_TRACED),),
            input_names=["hazy"],
            output_names=["clear"],
            dynamic_shapes=({2: "height", 3: "width"},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    return model.SerializeToString()


def _largest_difference(network: nn.Module, model: bytes) -> float:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    differences = []
    for size in _CHECKED:
        image = _scene(*size)
        with torch.inference_mode():
            expected = network(image).numpy()
        differences.append(np.abs(session.run(None, {"hazy": image.numpy()})[0] - expected).max())
    return float(np.max(differences))


def _scene(height: int, width: int) -> Tensor:
    """Smooth, pale and a little noisy."""
    generator = torch.Generator().manual_seed(0)
    shapes = F.interpolate(torch.rand(1, 3, 6, 6, generator=generator), (height, width), mode="bilinear")
    return 0.35 + 0.5 * shapes + 0.1 * torch.rand(shapes.shape, generator=generator)
