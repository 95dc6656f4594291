"""The look of all figures, and the figures that need no model."""
