"""A model's card, folder and runtime."""
