"""The class names that a manifest may use."""

from mitostroma.classes import Lesion, Tissue

MITOSIS = "mitosis"
LOOKALIKE = "lookalike"
NO_EPITHELIUM = "no_epithelium"  # any mix of stroma and other tissue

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
# What the epithelium of an image with each label may be.
LESIONS_OF_LABEL = {
    "normal": (Lesion.BENIGN,),
    "benign": (Lesion.BENIGN,),
    "in_situ": (Lesion.IN_SITU,),
    "invasive": (Lesion.INVASIVE,),
    "malignant": (Lesion.INVASIVE, Lesion.IN_SITU),
    "not_invasive": (Lesion.IN_SITU, Lesion.BENIGN),
    "no_carcinoma": (Lesion.BENIGN,),
    NO_EPITHELIUM: (Lesion.BENIGN,),  # whatever a tissue model takes for epithelium there
}
LABELS = (*TISSUE_OF_LABEL, *LESIONS_OF_LABEL, MITOSIS, LOOKALIKE)
