"""Naive Bayes on mergeable sufficient statistics."""
