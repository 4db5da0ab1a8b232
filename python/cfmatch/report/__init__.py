"""Text for people, from plain tables."""
