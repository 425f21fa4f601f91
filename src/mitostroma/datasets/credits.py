"""Who made the public sets, and on what terms, for the cards of models trained on them."""

NOT_FOUND = "No terms of use were found"
BECK = ("Beck et al., Sci Transl Med 2011", NOT_FOUND)
ICPR = ("Roux et al. 2013, the ICPR 2012 mitosis contest", NOT_FOUND)
ATNORM = ("Banerjee et al. 2025, arXiv:2506.21444", "MIT")
CHALLENGE = "The challenge's terms; assume non-commercial use only"
AMI_BR = "any patches by way of AMi-Br, Bertram et al., BVM 2025"
NON_COMMERCIAL = "Assume non-commercial use only"
VARYING = "Terms vary between the sources; assume non-commercial use only"

CREDITS = {
    "nki": BECK,
    "vgh": BECK,
    "beck2011": BECK,
    "kather2016": ("Kather et al., Sci Rep 2016", "CC BY"),
    "linder2012": ("Linder et al., Diagn Pathol 2012", NOT_FOUND),
    "bcss": ("Amgad et al., Bioinformatics 2019", "See the set's own licence; its slides are TCGA's"),
    "atypia14": ("Roux et al. 2014, the MITOS-ATYPIA-14 challenge", CHALLENGE),
    "icpr2012": ICPR,
    "icpr2012-train": ICPR,
    "brecahad": ("Aksac et al. 2019", "Images CC BY 4.0"),
    "midog21": (f"Aubreville et al., the MIDOG 2021 challenge; {AMI_BR}", VARYING),
    "midog": ("Aubreville et al. 2023, MIDOG++", "See the licence in the set's JSON file"),
    "tupac16": (f"Veta et al., the TUPAC16 challenge; {AMI_BR}", VARYING),
    "atnorm-br": ATNORM,
    "atnorm-md": ATNORM,
    "bach": ("Aresta et al., Med Image Anal 2019", "Assume CC BY-NC-ND"),
    "ucsb": ("Gelasca et al., ICIP 2008", NOT_FOUND),
    "monuseg": ("Kumar et al., IEEE TMI 2017", "Assume CC BY-NC-SA"),
    "brca-m2c": ("Abousamra et al., ICCV 2021; its slides are TCGA's", "BSD-3-Clause"),
    "atlas": ("Balcı and colleagues, the Pathology Atlas, patolojiatlasi.com", "CC BY 4.0"),  # noqa: RUF001
    "her2st": ("Andersson et al., Nat Commun 2021", NON_COMMERCIAL),
    "breakhis": ("Spanhol et al., IEEE TBME 2016", NON_COMMERCIAL),
    "glioma-mdc": ("The Glioma-MDC 2025 challenge", NON_COMMERCIAL),
    "openslide": ("OpenSlide's test slide CMU-1, Carnegie Mellon University", "CC0"),
}


def credit_for(cohort: str) -> tuple[str, str]:
    """Return the credit and the terms of a public set, or empty strings for any other cohort."""
    return CREDITS.get(cohort.lower(), ("", ""))
