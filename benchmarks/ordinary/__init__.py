"""Ordinary tables with a known effect, and the estimators that the default is judged beside."""
