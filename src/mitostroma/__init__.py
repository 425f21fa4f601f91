"""Tumor-stroma ratio and Nottingham mitotic score from breast H&E whole-slide images."""
