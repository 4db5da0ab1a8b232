"""As in pyproject.toml. A checkout on the path has no installed metadata to ask."""

VERSION = "0.1.0"
