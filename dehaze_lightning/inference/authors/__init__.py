"""Files that do not say which network they hold: the checkpoints of the models' authors, and bare state dicts."""
