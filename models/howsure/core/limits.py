"""The stated size limits. Each is checked before anything of that size is allocated."""

from howsure.core.errors import InputError

LIMITS = {
    "rows for the exact GP": 12_000,
    "GP inputs": 500,
    "levels of a GP input": 1_000,
    "kernel terms": 32,
    "kernel nesting levels": 16,
    "Naive Bayes features": 20_000,
    "classes": 1_000,
    "levels of a categorical feature": 50_000,
    "words in a vocabulary": 2_000_000,
    "chains": 1_000,
    "draws in all chains": 1_000_000,
    "tuning steps": 1_000_000,
    "sampled draws x parameters": 20_000_000,
    "stored draws x parameters": 500_000_000,
    "simulated values": 200_000_000,
    "steps to forecast": 100_000,
    "points to suggest": 500,
    "characters of saved text": 2_000_000_000,
    "joint table cells": 1_000_000,
}


def check_limit(name: str, size: int, advice: str = "") -> None:
    if size > LIMITS[name]:
        raise InputError(f"Too many {name}: {size:,}, and the limit is {LIMITS[name]:,}. {advice}".strip())
