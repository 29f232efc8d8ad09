"""The fusion loss and the scores, against the libraries as they are usually called."""

from functools import partial

from benchmarks.harness import Setup, Timing, lap, race
from benchmarks.inputs import pair


def _fusion(device: str, *, ours: bool) -> None:
    import torch
    from pytorch_msssim import ms_ssim

    from dehaze_lightning.config.composing import compose_config
    from dehaze_lightning.hardware import keep_freed_memory
    from dehaze_lightning.losses.objective import Objective

    output, clear = torch.rand(2, 4, 3, 256, 256, device=device)
    objective = Objective.from_config(compose_config(["loss=fusion", "data.crop=256"])["loss"])
    if ours:  # as a run has them
        keep_freed_memory()
        output, clear = (each.contiguous(memory_format=torch.channels_last) for each in (output, clear))
    output.requires_grad_()
    while True:
        lap()
        if ours:
            objective(output, clear)[0].backward()
        else:
            (0.84 * (1 - ms_ssim(output, clear, data_range=1)) + 0.16 * (output - clear).abs().mean()).backward()


def fusion_loss(setup: Setup) -> list[Timing]:
    fusion = partial(_fusion, setup.device)
    return race(
        {"pytorch-msssim": partial(fusion, ours=False), "ours": partial(fusion, ours=True)}, 4 * setup.rounds, warm_up=2
    )


def _scores(library: str) -> None:
    from pytorch_msssim import ssim
    from torchmetrics.functional import image as stock
    from torchmetrics.functional import mean_squared_error

    from dehaze_lightning.hardware import keep_freed_memory
    from dehaze_lightning.images.pixels import to_tensor
    from dehaze_lightning.metrics.protocols import PROTOCOLS
    from dehaze_lightning.metrics.ssim import WINDOW
    from dehaze_lightning.metrics.strips import row_spans

    protocol, images = PROTOCOLS["standard"], [to_tensor(image) for image in pair(3000, 4000)]
    if library == "torchmetrics":
        images = [image.contiguous()[None] for image in images]
    else:
        keep_freed_memory()
    while True:
        lap()
        if library == "ours":
            protocol.score(*images)
        elif library == "torchmetrics":
            stock.peak_signal_noise_ratio(images[0], images[1], data_range=1.0)
            stock.structural_similarity_index_measure(images[0], images[1], data_range=1.0)
            mean_squared_error(images[0], images[1])
        else:  # the libraries at their best: in our strips, with channels last, and with pytorch-msssim's SSIM
            for span in row_spans(images[0]):
                output, clear = (protocol.prepare(image[:, span]).permute(0, 2, 3, 1) for image in images)
                stock.peak_signal_noise_ratio(output, clear, data_range=1.0)
                mean_squared_error(output, clear)
            for span in row_spans(images[0], overlap=WINDOW - 1):
                ssim(*(protocol.prepare(image[:, span]) for image in images), data_range=1)


def scores(setup: Setup) -> list[Timing]:
    return race({name: partial(_scores, name) for name in ("torchmetrics", "libraries in strips", "ours")}, 1)
