"""The files that people and other programs read: GeoJSON, the label image and the report."""
