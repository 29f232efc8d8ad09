from pathlib import Path

import pytest

from dehaze_lightning import source_code
from tests.networks.test_networks import network


def test_a_network_is_its_layers_and_their_helpers_but_not_the_plumbing():
    hashes = source_code.source_hashes(network("model=gunet_nano"))
    assert {"dehaze_lightning.networks.gunet", "dehaze_lightning.layers.padding"} <= set(hashes)
    assert not {"dehaze_lightning.layers.snake_conv", "dehaze_lightning.errors"} & set(hashes)


@pytest.mark.parametrize(("edited", "stale"), [("# a comment\nx  =  1\n", False), ("x = 2\n", True)])
def test_only_a_change_of_meaning_is_stale_and_nothing_is_imported(monkeypatch, edited, stale):
    Path("own").mkdir()
    Path("own/__init__.py").write_text("raise SystemExit")
    Path("own/net.py").write_text("x = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    source_code._hash_module.cache_clear()
    recorded = {"own.net": source_code._hash_module("own.net")}
    Path("own/net.py").write_text(edited)
    source_code._hash_module.cache_clear()
    assert source_code.is_stale(recorded) == stale


def test_another_python_does_not_make_a_run_stale(monkeypatch):
    Path("quoted.py").write_text("def f(x):\n    return f\"{' '.join(x)}\"\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert not source_code.is_stale({"quoted": "118e74a9f4f6fed0"})  # under 3.11, 3.12 and 3.13
    assert source_code.is_stale({"quoted": "another"})
