"""Tissue microarrays, whose cores come from different patients and must never be taken for one another."""
