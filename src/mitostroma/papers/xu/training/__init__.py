"""Training the nine methods of Xu et al. 2016."""
