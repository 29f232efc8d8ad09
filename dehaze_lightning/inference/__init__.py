"""Opening trained models and using them. Nothing here imports Lightning."""
