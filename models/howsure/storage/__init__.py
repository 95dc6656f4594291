"""Saved fits: their schema, the NetCDF file, and migrations. See docs/saved-fits.md."""
