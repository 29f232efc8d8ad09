"""What happens around the training steps: saving, recording and showing progress."""
