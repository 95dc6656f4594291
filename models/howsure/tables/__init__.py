"""Files and frames to typed columns."""
