"""Writing a network as ONNX, for batches and images of any size or of one."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_lightning.errors import DehazeError
from dehaze_lightning.images.limits import check_size
from dehaze_lightning.inference.dehazer import Dehazer
from dehaze_lightning.inference.portable import Portable
from dehaze_lightning.inference.tiling import SMALLEST_TILE
from dehaze_lightning.layers.capabilities import capabilities_of
from dehaze_lightning.networks.any_size import AnySize
from dehaze_lightning.storage import write_bytes

Size = tuple[int, int]  # height and width

# Batches and sizes. A graph is checked where it was not traced, in case it has kept a size from the trace.
_TRACED, _CHECKED = (2, (328, 408)), ((3, (37, 50)), (1, (301, 523)))
_TOLERANCE = 1e-3  # a quarter of an 8-bit level
_LARGEST_CONSTANT = 2**24  # numbers


def export_onnx(network: nn.Module, path: Path, *, size: Size | None = None, batch: int | None = None) -> float:
    """Writes the file only if ONNX Runtime agrees with `predict`. Returns the largest difference."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise DehazeError("Export needs the onnx extra: pip install 'dehaze-lightning[onnx]'.")
    name = type(network).__name__
    if reason := capabilities_of(network).cannot_export:
        raise DehazeError(f"{name} cannot be exported: {reason}.")
    check_size(*size or (1, 1))
    trials = [_scenes(*each) for each in dict.fromkeys((batch or count, size or sides) for count, sides in _CHECKED)]
    padding = AnySize(network)
    with torch.no_grad():
        padding(trials[0][:1])  # This finds whether the network needs its images padded.
    try:
        model = _traced(Portable(network, padding.multiple).eval(), size, batch)
        worst = _largest_difference(network, model, trials)
    except Exception as error:  # the exporter and the runtime each have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        manner = "" if size else " with a free size (--size may help)"
        raise DehazeError(f"{name} cannot be exported{manner}: {cause}") from error
    if not worst <= _TOLERANCE:
        raise DehazeError(f"The exported {name} differs from PyTorch's by {worst:.2g}, so it was not written.")
    write_bytes(path, model)
    return worst


def _traced(network: nn.Module, size: Size | None, batch: int | None) -> bytes:
    import onnxscript.optimizer

    from dehaze_lightning.inference.rewriting import suit_opencv

    for library in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    free = ({} if batch else {0: "batch"}) | ({} if size else {2: "height", 3: "width"})
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (_scenes(batch or _TRACED[0], size or _TRACED[1]),),
            input_names=["hazy"],
            output_names=["clear"],
            dynamic_shapes=(free,) if free else None,
            verbose=False,
        )
    assert program is not None
    if size:  # Whatever follows from the size alone is computed now, which leaves simple runtimes less to refuse.
        limits = {"input_size_limit": _LARGEST_CONSTANT, "output_size_limit": _LARGEST_CONSTANT}
        onnxscript.optimizer.optimize_ir(program.model, **limits)  # type: ignore[arg-type]
    suit_opencv(program.model.graph)
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    return model.SerializeToString()


def _largest_difference(network: nn.Module, model: bytes, trials: list[Tensor]) -> float:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    # Buffers that are held for reuse add up to ten times the memory that CCDF-gUNet needs.
    options.enable_mem_reuse = options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    differences = []
    for batch in trials:
        dehazer = Dehazer(network, device="cpu", tile=max(SMALLEST_TILE, *batch.shape), compile=False)  # whole
        outputs = session.run(None, {"hazy": batch.numpy()})[0].clip(0, 1).transpose(0, 2, 3, 1)
        for hazy, output in zip(batch.permute(0, 2, 3, 1).contiguous().numpy(), outputs, strict=True):
            differences.append(np.abs(output - dehazer(hazy)).max())
    return float(np.max(differences))


def _scenes(count: int, size: Size) -> Tensor:
    """Smooth, pale and a little noisy."""
    generator = torch.Generator().manual_seed(0)
    shapes = F.interpolate(torch.rand(count, 3, 6, 6, generator=generator), size, mode="bilinear")
    return 0.35 + 0.5 * shapes + 0.1 * torch.rand(shapes.shape, generator=generator)
