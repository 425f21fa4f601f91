"""The class names that a manifest may use."""

from mitostroma.classes import Tissue

MITOSIS = "mitosis"
LOOKALIKE = "lookalike"

# What a tile of each class holds. Glass is no tissue, and the segmenters have no class for it but "other".
TISSUE_OF_LABEL = {
    "epithelium": Tissue.EPITHELIUM,
    "stroma": Tissue.STROMA,
    "lymphocytes": Tissue.STROMA,
    "other": Tissue.OTHER,
    "debris": Tissue.OTHER,
    "fat": Tissue.OTHER,
    "glass": Tissue.OTHER,
}
LABELS = (*TISSUE_OF_LABEL, MITOSIS, LOOKALIKE)
