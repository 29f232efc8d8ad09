"""`dehaze predict`."""

from pathlib import Path
from typing import Annotated

import typer

from dehaze_lightning.cli.options import Device, Model, Trust


def predict(
    inputs: Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="Images, or folders of them.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the results, which are PNG files.")],
    model: Model,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")] = False,
    device: Device = "auto",
    trust: Trust = None,
) -> None:
    """Dehaze photographs."""
    from dehaze_lightning import load
    from dehaze_lightning.errors import DataError
    from dehaze_lightning.inference.photos import plan_photos
    from dehaze_lightning.terminal import counted, say, with_progress

    jobs = plan_photos(inputs, out.expanduser(), overwrite=overwrite)
    dehazer = load(model, device=device, trust=trust or ())
    failures = 0
    for job in with_progress(jobs, "Dehazing", len(jobs)):
        try:
            job.run(dehazer)
        except DataError as error:
            failures += 1
            say(str(error))
    say(f"Wrote {counted(len(jobs) - failures, 'image')} to {out}")
    if failures:
        raise DataError(f"{counted(failures, 'file')} could not be dehazed.")
