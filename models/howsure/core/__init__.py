"""Small values and helpers that every other part uses. Imports nothing else of howsure."""
