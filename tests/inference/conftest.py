import pytest

from tests.helpers import dehaze, tiny


@pytest.fixture(scope="session")
def run(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    dehaze(*tiny(pairs, "model=ccdf_gunet_nano", f"run_dir={folder}"))
    return folder
