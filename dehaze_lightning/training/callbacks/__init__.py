"""What happens around the training steps: saving, resuming, pruning, pictures and progress."""
