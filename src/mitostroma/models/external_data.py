"""Finding tensors that an ONNX graph keeps in other files, which ONNX Runtime would go and read."""

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

# Every way from a model down to a tensor, by the field numbers of onnx.proto. The onnx package, which has
# the schema, is not part of the plain install.
PARTS = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
EXTERNAL_DATA = 13  # of a tensor
MAX_DEPTH = 100  # as protobuf's own parsers


def has_external_data(serialized: bytes) -> bool:
    """Raises protobuf's DecodeError on what is not a message, and ValueError on one nested too deeply."""
    pending = [("model", serialized, 0)]
    while pending:
        kind, message, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        for field in UnknownFieldSet(Empty.FromString(message)):
            if kind == "tensor" and field.field_number == EXTERNAL_DATA:
                return True
            if (part := PARTS[kind].get(field.field_number)) and isinstance(field.data, bytes):
                pending.append((part, field.data, depth + 1))
    return False
