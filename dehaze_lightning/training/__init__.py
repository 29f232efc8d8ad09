"""One run, from its settings to its scores."""

import os

# The telemetry of W&B, which offline mode leaves on, and of the Hugging Face Hub. Set here because timm may import
# both before we do.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
