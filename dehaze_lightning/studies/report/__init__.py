"""`dehaze report`: a study as tables, plots and pictures."""
