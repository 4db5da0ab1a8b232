"""Scores, their variance, and how far to trust each unit's answer."""
