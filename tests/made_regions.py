"""Region files as QuPath exports them."""

import json

import shapely


def write_regions(path, shapes_px):
    """Take each shape's class and geometry by its name."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": "annotation", "name": name, "classification": {"name": kind}},
        }
        for name, (kind, shape) in shapes_px.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
