"""Labelled images for training and evaluation: manifests, what their rows point to, and importers."""

# ruff: noqa: F401
from mitostroma.datasets.credits import credit_for
from mitostroma.datasets.fields import fields_of
from mitostroma.datasets.labels import LESIONS_OF_LABEL, LOOKALIKE, MITOSIS, NO_EPITHELIUM, TISSUE_OF_LABEL
from mitostroma.datasets.loading import read_cells, read_image, read_mask, read_outlines, read_points
from mitostroma.datasets.manifest import read_manifests, write_manifest
from mitostroma.datasets.sample import Sample, Split
