"""The methods of Xu et al. 2016 and of Jiménez and Racoceanu 2019, each with its training."""
