import pytest

from tests.helpers import dehaze, tiny

GRID = ("attention=none,ca", "loss=l1,ssim", "seed=0,1", "trainer.max_steps=8", "checkpoint.every_steps=1")


def grid(root, *overrides):
    return [*tiny(root, "run_dir=null", "sweep_dir=study", *overrides), "-m"]


@pytest.fixture(scope="session")
def undisturbed(pairs, tmp_path_factory):
    """A folder with the runs and the study of a 2x2 grid with two seeds. Tests must not change it."""
    folder = tmp_path_factory.mktemp("grid")
    dehaze(*grid(pairs, *GRID, f"runs_dir={folder}/runs", f"sweep_dir={folder}/study"))
    return folder
