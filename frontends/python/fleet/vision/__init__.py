"""Data sets of images, classifiers, and transforms of Pillow's images and NumPy's arrays."""

from fleet.vision import datasets, models, transforms
from fleet.vision.image import get_image_backend, image_load, set_image_backend
