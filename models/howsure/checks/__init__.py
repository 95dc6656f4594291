"""From a fit to findings."""
