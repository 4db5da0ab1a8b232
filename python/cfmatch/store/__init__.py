"""The format of saved files: listed types, plain values and arrays, and never any code."""

from cfmatch.store.absent import NotStored
from cfmatch.store.graph import altered, decode, encode

__all__ = ["NotStored", "altered", "decode", "encode"]
