"""The names of the files in a run's folder."""

from pathlib import Path
from typing import Self


class RunFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.result = path / "result.json"
        self.config = path / "config.yaml"
        self.split = path / "split.json"
        self.metrics = path / "metrics.csv"
        self.scores = path / "scores.csv"
        self.picture = path / "comparison.png"
        self.samples = path / "samples"
        self.test_sets = path / "test_sets"
        self.first_stage = path / "first_stage"
        self.code_diff = path / "code.diff"
        self.weights = path / "model.safetensors"
        self.checkpoints = path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"

    @classmethod
    def around(cls, path: Path) -> Self:
        """The run that `path` is the folder, the weights or a checkpoint of, if it lies in one."""
        if not path.is_file():
            return cls(path)
        above = (folder.parent for folder in path.parents[:2] if folder == cls(folder.parent).checkpoints)
        return cls(next(above, path.parent))
