import json

import pytest
import torch
from torch import nn
from torchmetrics import MeanAbsoluteError, Metric

from dehaze_lightning.data.folders.source import pairs_to_score
from dehaze_lightning.data.folders.survey import Location
from dehaze_lightning.errors import ConfigError, DataError
from dehaze_lightning.images.pixels import to_tensor
from dehaze_lightning.inference.evaluation import describe_scores, evaluate
from dehaze_lightning.metrics.image_scores import ImageScores
from dehaze_lightning.metrics.measures import MEASURES, measures_of
from dehaze_lightning.metrics.own_metrics import build_metrics, image_values
from dehaze_lightning.metrics.protocols import PROTOCOLS
from dehaze_lightning.metrics.scoring import score
from tests.helpers import table

STANDARD = PROTOCOLS["standard"]
MAE = {"_target_": "torchmetrics.MeanAbsoluteError"}


class Brightness(Metric):
    """Needs no clear image, has weights, draws random numbers and spoils its input."""

    def __init__(self, **options):
        super().__init__(**options)
        self.layer = nn.Linear(2, 2)
        self.add_state("total", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, preds):
        self.total += preds.mean() + 0 * torch.rand(())
        preds.zero_()

    def compute(self):
        return self.total


def test_extra_metrics_reach_the_summary_the_table_and_the_terminal(pairs, tmp_path):
    found = pairs_to_score(Location(pairs), "all", skip_faulty=False)[0]
    peak = {"_target_": "torchmetrics.image.PeakSignalNoiseRatio", "data_range": 1}
    metrics = build_metrics({"bright": {"_target_": f"{__name__}.Brightness"}, "mae": MAE, "peak": peak, "off": None})
    evaluation = evaluate(lambda _, hazy: to_tensor(hazy) * 0, found, STANDARD, metrics=metrics)
    summary = json.loads(json.dumps(evaluation.summary()))
    directions = {name: measure.higher_is_better for name, measure in measures_of(summary).items()}
    assert list(directions.items())[len(MEASURES) :] == [("bright", None), ("mae", False), ("peak", True)]
    assert summary["bright"] == 0 < summary["hazy_input"]["bright"]
    assert f"mae {summary['mae']:.4f}" in describe_scores(summary)
    evaluation.write_csv(tmp_path / "scores.csv")
    for row, pair in zip(table(tmp_path / "scores.csv"), found, strict=True):
        assert row["scene"] == pair.scene
        assert float(row["hazy_peak"]) == pytest.approx(float(row["hazy_psnr"]), abs=1e-4)


def test_a_metric_that_is_not_finite_has_no_mean(pairs):
    found = pairs_to_score(Location(pairs), "all", skip_faulty=False)[0]
    metrics = {"odd": Brightness() / 0}
    metrics["odd"].update = metrics["odd"].metric_a.update
    evaluation = evaluate(lambda _, hazy: to_tensor(hazy), found, STANDARD, metrics=metrics)
    json.dumps([evaluation.summary(), evaluation.per_image()], allow_nan=False)
    assert "odd" not in measures_of(evaluation.summary())
    assert "odd: infinite" in describe_scores(evaluation.summary())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"PSNR": MAE}, "already use"),
        ({"count": MAE}, "already use"),
        ({"hazy_mae": MAE}, "already use"),
        ({"a/b": MAE}, "only letters"),
        ({"mae": "torchmetrics.MeanAbsoluteError"}, "_target_"),
        ({"l1": {"_target_": "torch.nn.L1Loss"}}, "not a torchmetrics Metric"),
        ({"all": {"_target_": "torchmetrics.CatMetric"}}, "single number"),
        ({"hits": {"_target_": "torchmetrics.classification.BinaryAccuracy"}}, "hits failed on an image"),
    ],
)
def test_unusable_metrics_are_refused_when_built(config, message):
    with pytest.raises(ConfigError, match=message):
        build_metrics(config)


def test_metrics_leave_the_random_stream_the_images_and_other_ranks_alone():
    image = torch.rand(3, 16, 16)
    state, mean = torch.get_rng_state(), image.mean().item()
    metrics = build_metrics({"bright": {"_target_": f"{__name__}.Brightness"}})
    metrics["bright"].distributed_available_fn = lambda: True
    metrics["bright"].dist_sync_fn = lambda value, **_: [value, value]
    assert image_values(metrics, image, None) == {"bright": pytest.approx(mean)}
    assert torch.equal(state, torch.get_rng_state()) and image.mean() == mean


def test_image_scores_count_a_repeated_image_once_and_store_no_weights():
    output, clear = torch.randint(256, (2, 3, 3, 16, 16)) / 255
    scores = ImageScores(STANDARD, {"mae": MeanAbsoluteError(), "bright": Brightness()})
    for indices in ([0, 1], [2], [0]):
        scores.update(output[indices], clear[indices], indices)
    expected = scores.mean()._asdict() | {"mae": (output - clear).abs().mean().item(), "bright": output.mean().item()}
    assert scores.means() == pytest.approx(expected)
    assert not nn.ModuleList([scores]).state_dict()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_score_gives_one_value_an_image(protocol):
    clear = torch.rand(3, 3, 20, 24)
    output = (clear + 0.1 * torch.randn_like(clear)).requires_grad_()
    scores = score(output, clear, protocol=protocol)
    for number, pair in enumerate(zip(output, clear, strict=True)):
        expected = PROTOCOLS[protocol].score(*pair)._asdict()
        assert {name: values[number].item() for name, values in scores.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.numpy(), "torch tensor"),
        (lambda x: x[0], r"\[None\]"),
        (lambda x: x.permute(0, 2, 3, 1), "must have shape"),
        (lambda x: x[:1], "has shape"),
        (lambda x: (x * 255).byte(), "floats"),
        (lambda x: x * 255, "must lie in"),
        (lambda x: x * 2 - 1, "must lie in"),
        (lambda x: x * torch.nan, "not a number"),
    ],
)
def test_score_refuses_other_shapes_and_scales(spoil, message):
    batch = torch.rand(2, 3, 16, 16)
    for arguments in ((spoil(batch), batch), (batch, spoil(batch))):
        with pytest.raises(DataError, match=message):
            score(*arguments)
