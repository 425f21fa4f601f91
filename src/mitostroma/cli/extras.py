"""Telling users of the plain install what a command lacks."""

from importlib.util import find_spec

from mitostroma.errors import UsageError

TRAIN_MODULES = ("onnx", "onnxscript", "sklearn", "timm", "torch")


def require_train_extra(command: str) -> None:
    if missing := [module for module in TRAIN_MODULES if find_spec(module) is None]:
        raise UsageError(
            f"mitostroma {command} needs the extra mitostroma[train] (missing: {', '.join(missing)}). "
            'In a clone of the project, run: pip install ".[train]"'
        )
