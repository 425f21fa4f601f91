"""The nine segmenters of Xu et al. 2016 (Neurocomputing): a choice of regions, features and classifier."""
