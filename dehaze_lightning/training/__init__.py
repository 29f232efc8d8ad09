"""One run, from its settings to its scores."""

import os

# W&B's telemetry, which offline mode leaves on. Set here because timm may import wandb before our logger does.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
