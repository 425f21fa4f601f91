"""The two detectors of Jiménez and Racoceanu (Front Bioeng Biotechnol 2019), and their preprocessing."""
