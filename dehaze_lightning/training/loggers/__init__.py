"""Where a run's curves and pictures go. The run folder is the record, so a logger that fails loses nothing."""
