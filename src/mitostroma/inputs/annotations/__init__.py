"""Shapes drawn in QuPath, ASAP or ImageScope, and the regions to analyze that they define."""
