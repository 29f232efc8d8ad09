"""`dehaze synth`: writing a paired set from clear photographs and videos."""
