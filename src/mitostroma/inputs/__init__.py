"""From what the user names (slides, images, folders and lists) to one input per slide and region."""

from mitostroma.inputs.collecting import collect_inputs
from mitostroma.inputs.entries import Input, Skipped

__all__ = ["Input", "Skipped", "collect_inputs"]
