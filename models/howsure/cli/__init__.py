"""The howsure command."""
