"""Covariates that are not one number or level: text, images and trajectories, as vectors."""

from cfmatch.media.base import Media, Vectors
from cfmatch.media.image import Image
from cfmatch.media.series import Series
from cfmatch.media.text import Text

__all__ = ["Image", "Media", "Series", "Text", "Vectors"]
