"""A W&B workspace laid out for one study."""

from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views
from wandb_workspaces import expr

from dehaze_lightning.errors import DehazeError
from dehaze_lightning.studies.labels import data_labels, factors
from dehaze_lightning.studies.study import Study
from dehaze_lightning.training.loggers.weights_and_biases import STEP_KEY


def study_workspace(study: Study, *, entity: str, project: str) -> views.Workspace:
    """Shows the study's runs, grouped by configuration so that seeds are pooled."""
    keys = factors(study.cells, study.typed) + (["data"] if len(data_labels(study.cells)) > 1 else [])
    terms = sorted({key.split(".")[1] for cell in study.cells for key in cell.settings if key.startswith("loss.")})
    part = "fit_check" if all(cell.data["data.split"] == "fit_check" for cell in study.cells) else "test"
    metrics = ("psnr", "ssim", "mse")

    def curves(*names: str) -> list[panels.LinePlot]:
        return [panels.LinePlot(title=name, x=STEP_KEY, y=[name], groupby_rangefunc="minmax") for name in names]

    sections: dict[str, list[Any]] = {
        "Results": [
            *(panels.BarPlot(title=f"{part}/{name}", metrics=[f"{part}/{name}"]) for name in metrics),
            panels.WeavePanelSummaryTable(table_name="study/results"),
        ],
        "Validation": curves(*(f"val/{name}" for name in metrics)),
        "Training": curves(*(f"train/{name}" for name in ("loss", *terms, "lr", "images_per_second"))),
        "Images": [
            panels.MediaBrowser(media_keys=["val/before_after"]),
            panels.MediaBrowser(media_keys=[f"{part}/before_after"]),
            panels.WeavePanelSummaryTable(table_name=f"{part}/per_image"),
        ],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name=study.name,
        sections=[views.Section(name=name, panels=members, is_open=True) for name, members in sections.items()],
        settings=views.WorkspaceSettings(x_axis=STEP_KEY, max_runs=max(10, len(study.cells))),
        # By id and not by group, because a cell that two studies share is in the group of the one that trained it.
        runset_settings=views.RunsetSettings(
            filters=expr.Or(
                expr.Config("run_id").isin([cell.id for cell in study.cells]), expr.Metric("Group") == study.name
            ),
            groupby=[expr.Config(key.replace(".", "_")) for key in keys],
        ),
    )


def save_workspace(view: views.Workspace) -> str:
    if not wandb.login(prompt=False, verify=False):
        raise DehazeError("Saving a workspace needs a W&B account. Run `wandb login` first.")
    try:
        return view.save().url
    except Exception as error:  # W&B's client raises its own errors and its HTTP library's
        raise DehazeError(f"W&B did not save the workspace: {error}") from error
