"""Learning from a history, and effects in a small trial."""
