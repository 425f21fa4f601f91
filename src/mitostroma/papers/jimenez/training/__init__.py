"""The recipes `alexnet` and `unet`, after Jiménez and Racoceanu (Front Bioeng Biotechnol 2019)."""
