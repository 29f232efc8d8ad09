"""The size and arithmetic of a network."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from statistics import median

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from dehaze_lightning.components import Spec
from dehaze_lightning.hardware import describe_hardware
from dehaze_lightning.source_code import source_hashes
from dehaze_lightning.storage import cache_folder, digest, write_text


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def remembered_macs(network: nn.Module, spec: Spec) -> int:
    return int(_remembered(network, ["macs", spec], lambda: count_macs(network)))


def remembered_latency(network: nn.Module, spec: Spec, device: torch.device) -> float:
    key = ["latency", spec, describe_hardware(device), torch.__version__]
    return _remembered(network, key, lambda: time_inference(network, device))


def _remembered(network: nn.Module, key: object, measure: Callable[[], float]) -> float:
    """Measuring takes seconds, so an answer is kept until the network's settings or code change."""
    entry = cache_folder() / "costs" / digest(json.dumps([key, source_hashes(network)], sort_keys=True).encode())
    with suppress(OSError, ValueError):
        return float(entry.read_bytes())
    value = measure()
    with suppress(OSError):
        write_text(entry, str(value))
    return value


@torch.inference_mode()
def time_inference(network: nn.Module, device: torch.device, side: int = 256) -> float:
    """Median milliseconds for one square image in fp32, over at least three calls and half a second."""
    network = deepcopy(network).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    image = torch.rand(1, side, side, 3, generator=torch.Generator()).permute(0, 3, 1, 2).to(device)
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.5:
        started = time.perf_counter()
        network(image)[0, 0, 0, 0].item()  # waits for the device
        times.append(time.perf_counter() - started)
    return 1000 * median(times[1:])


def count_macs(network: nn.Module, side: int = 256) -> int:
    """Multiply-accumulates in convolutions, matrix products and attention, for one square image."""
    # Shapes alone are enough, and on the meta device attention is not fused, so the counter sees it.
    shapes_only = deepcopy(network).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        shapes_only(torch.empty(1, 3, side, side, device="meta"))
    return counter.get_total_flops() // 2
