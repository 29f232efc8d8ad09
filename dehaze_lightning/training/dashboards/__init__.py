"""Where people watch a run. The run folder is the record, so a dashboard that fails loses nothing."""
