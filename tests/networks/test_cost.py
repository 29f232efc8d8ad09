import time

import pytest
import torch
from torch import nn

from dehaze_lightning.networks.cost import time_inference


def test_latency_on_a_cpu_is_one_threads_own_time(monkeypatch):
    seen = []

    class Slow(nn.Module):
        def forward(self, x):
            seen.append(torch.get_num_threads())
            return x

    monkeypatch.setattr(time, "thread_time", lambda: 0.2 * len(seen))
    torch.set_num_threads(2)
    try:
        assert time_inference(Slow(), torch.device("cpu")) == pytest.approx(200)
        assert (set(seen), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(1)
