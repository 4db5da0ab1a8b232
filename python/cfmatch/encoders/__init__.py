"""Small networks: trained by torch, kept as NumPy weights."""

from cfmatch.encoders.backend import require_device, session
from cfmatch.encoders.network import Network
from cfmatch.encoders.training import Schedule, train

__all__ = ["Network", "Schedule", "require_device", "session", "train"]
