"""Answers to an analyst's questions, from joint draws of a fit's response. They know neither model."""
