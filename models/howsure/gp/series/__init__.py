"""Rows that a date, a time or an evenly stepping index puts in order."""
