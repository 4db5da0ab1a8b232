"""Counterfactual matching."""
