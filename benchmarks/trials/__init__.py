"""What the small-trial benchmarks share: designs, estimators, scores and published figures."""
