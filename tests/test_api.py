"""The Python API under a plain Lightning Trainer."""

import subprocess
import sys
from functools import partial

import albumentations
import lightning
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

import dehaze_lightning as dl
from dehaze_lightning.data.augmenting import Augmentation
from dehaze_lightning.data.epochs import BatchOrder
from tests.helpers import photo, table, write_pairs
from tests.training.parts import OwnNetwork

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore:.*LeafSpec"
)  # Its advice on workers and on checkpoint folders.


def trainer(**options):
    return lightning.Trainer(**{"accelerator": "cpu", "logger": False, "enable_progress_bar": False} | options)


@pytest.fixture
def data():
    return dl.create_datamodule("folder", root=write_pairs("pairs", 9), crop=24, batch_size=3)


def test_a_script_trains_tests_and_opens_its_checkpoint(data):
    seen = []

    class Watcher(lightning.Callback):
        def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
            seen.extend((trainer.current_epoch, index) for index in batch.indices.tolist())

    assert "gunet_nano" in dl.list_models()
    network = dl.create_model("gunet_nano", attention="ca", width=4)
    module, best = dl.DehazeModule(network, loss="fusion"), ModelCheckpoint(monitor="val/psnr", mode="max")
    callbacks = [best, EarlyStopping("val/psnr", mode="max"), LearningRateMonitor(), Watcher()]
    fitter = trainer(max_epochs=3, callbacks=callbacks, logger=CSVLogger("logs"), log_every_n_steps=2)
    fitter.fit(module, data)
    assert sorted(seen) == [(epoch, index) for epoch in range(3) for index in range(7)]
    assert {"train/loss", "train/ms_ssim", "val/psnr", "lr-Adam"} <= table(f"{fitter.log_dir}/metrics.csv")[0].keys()
    assert all(part.training for part in network.modules())

    (scores,) = fitter.test(module, data, ckpt_path="best", verbose=False)
    hazy, clear, _ = next(iter(data.test_dataloader()))
    again = dl.DehazeModule.load_from_checkpoint(best.best_model_path).eval()
    assert again.hparams == module.hparams
    for output in (again(hazy).detach(), dl.load(best.best_model_path, device="cpu").run(hazy)):
        for name, values in dl.score(output.clamp(0, 1), clear).items():
            assert scores.get(f"test/{name}", values.item()) == pytest.approx(values.item(), rel=1e-4)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_plain_trainer_resumes_on_the_same_samples_and_schedule(workers):
    def fit(name, **resumed):
        torch.manual_seed(0)
        data = dl.create_datamodule("folder", root=root, crop=24, batch_size=3, workers=workers)
        module = dl.DehazeModule(dl.create_model("gunet_nano", width=4), recipe="quick")
        every = ModelCheckpoint(name, filename="{epoch}", save_top_k=-1)
        trainer(max_epochs=3, callbacks=[every]).fit(module, data, **resumed)
        return module.state_dict()

    root = write_pairs("pairs", 9)
    torch.testing.assert_close(fit("whole"), fit("resumed", ckpt_path="whole/epoch=0.ckpt"), rtol=0, atol=0)


def test_ones_own_network_loss_optimiser_and_loader():
    images = torch.rand(4, 3, 16, 16)
    loader = DataLoader(TensorDataset(images * 0.5 + 0.4, images), batch_size=2)
    plateau = partial(torch.optim.lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.9)
    parts = {"loss": torch.nn.functional.mse_loss, "optimizer": partial(torch.optim.SGD, lr=0.1), "scheduler": plateau}
    module, fitter = dl.DehazeModule(OwnNetwork(4), **parts), trainer(max_epochs=3)
    fitter.fit(module, loader, loader)
    assert fitter.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.001)
    output = module.eval()(images * 0.5 + 0.4).detach().clamp(0, 1)
    assert float(fitter.callback_metrics["val/psnr"]) == pytest.approx(float(dl.score(output, images)["psnr"].mean()))

    fitter.save_checkpoint("own.ckpt")
    with pytest.raises(dl.DehazeError, match="network="):
        dl.load("own.ckpt")
    torch.testing.assert_close(dl.load("own.ckpt", network=OwnNetwork(4)).run(images), module(images).detach())
    opened = dl.DehazeModule.load_from_checkpoint("own.ckpt", network=OwnNetwork(4))
    with pytest.raises(dl.DehazeError, match="loss=, optimizer=, scheduler="):
        trainer(max_epochs=1).fit(opened, loader)


def test_a_class_given_to_create_model_is_opened_with_trust(data):
    module, fitter = dl.DehazeModule(dl.create_model(OwnNetwork, width=4), optimizer="sgd"), trainer(max_steps=1)
    fitter.fit(module, data)
    fitter.save_checkpoint("own.ckpt")
    with pytest.raises(dl.DehazeError, match="--trust tests"):
        dl.DehazeModule.load_from_checkpoint("own.ckpt")
    assert isinstance(dl.load("own.ckpt", trust=["tests"]).network, OwnNetwork)


def test_a_checkpoint_cannot_name_an_arbitrary_function(data):
    module, fitter = dl.DehazeModule(dl.create_model("aod_net")), trainer(max_steps=1)
    fitter.fit(module, data)
    module.hparams["loss"] = {"l1": {"_target_": "builtins.print"}}
    fitter.save_checkpoint("own.ckpt")
    with pytest.raises(dl.DehazeError, match=r"builtins\.print"):
        dl.DehazeModule.load_from_checkpoint("own.ckpt")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.create_model("gunet_nanno"), "There is no model=gunet_nanno"),
        (lambda: dl.create_model("gunet_nano", widht=4), "Did you mean width"),
        (lambda: dl.create_model("aod_net", attention="se"), "cannot use attention=se"),
        (lambda: dl.create_datamodule("folder", root="pairs", batchsize=4), "Unknown setting data.batchsize"),
        (lambda: dl.DehazeModule(OwnNetwork(2), recipe={"lr": -1}), "lr=-1"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(dl.DehazeError, match=message):
        call()


def test_importing_the_package_loads_no_torch():
    script = "import sys, dehaze_lightning as dl; dl.list_models(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@given(samples=st.integers(1, 30), share=st.integers(1, 4), ranks=st.integers(1, 3), epoch=st.integers(0, 3))
def test_an_epoch_covers_its_samples_and_gives_each_rank_as_many(samples, share, ranks, epoch):
    orders = [BatchOrder(samples, share * ranks, rank, ranks) for rank in range(ranks)]
    numbers = range(epoch * orders[0].epoch_batches, (epoch + 1) * orders[0].epoch_batches)
    taken = [[position for number in numbers for position in order.positions(number)] for order in orders]
    assert set().union(*taken) == set(range(epoch * samples, (epoch + 1) * samples))
    assert len(set(map(len, taken))) == 1
    assert sum(map(len, taken)) < samples + ranks


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@given(seed=st.integers(0, 1000))
def test_an_augmentation_moves_both_images_and_degrades_only_the_hazy_one(dtype, seed):
    image = photo(seed, (24, 24)).astype(dtype)
    moves = [albumentations.OneOf([albumentations.Rotate(p=1), albumentations.D4(p=1)], p=1)]
    for transform in (albumentations.Compose(moves, strict=True), v2.RandomHorizontalFlip()):
        np.testing.assert_array_equal(*Augmentation(transform)(image, image, seed))
    noise = albumentations.GaussNoise(p=1)
    noisy, clear = Augmentation(albumentations.Compose([noise]))(image, image, seed)
    assert not np.array_equal(noisy, clear)
    np.testing.assert_array_equal(clear, Augmentation(albumentations.NoOp())(image, image, seed)[1])
    on_both = albumentations.Compose([albumentations.RandomGamma(p=1)], additional_targets={"clear": "image"})
    np.testing.assert_array_equal(*Augmentation(on_both)(image, image, seed))
