"""Annotation files as QuPath, ASAP and ImageScope write them."""

import json


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def points(*positions):
    return {"type": "MultiPoint", "coordinates": [list(position) for position in positions]}


def feature(geometry, class_name=None, **properties):
    if class_name:
        properties["classification"] = {"name": class_name, "color": [200, 0, 0]}
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": "annotation", **properties}}


def write_geojson(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def asap_shape(kind, vertices, group="None", name="Annotation 0"):
    coordinates = "".join(f'<Coordinate Order="{at}" X="{x}" Y="{y}"/>' for at, (x, y) in enumerate(vertices))
    return (
        f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}">'
        f"<Coordinates>{coordinates}</Coordinates></Annotation>"
    )


def write_asap(path, *shapes, groups=""):
    path.write_text(
        f"<ASAP_Annotations><Annotations>{''.join(shapes)}</Annotations>"
        f"<AnnotationGroups>{groups}</AnnotationGroups></ASAP_Annotations>"
    )
    return path


def imagescope_region(vertices, kind=0, negative=0, text=""):
    listed = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in vertices)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}"><Vertices>{listed}</Vertices></Region>'
    )


def write_imagescope(path, *layers):
    """Each layer is its name and then its regions."""
    body = "".join(
        f'<Annotation Id="{number}" Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'
        for number, (name, *regions) in enumerate(layers, 1)
    )
    path.write_text(f"<Annotations>{body}</Annotations>")
    return path
