"""From a density to draws and their verdict. Knows neither model."""
