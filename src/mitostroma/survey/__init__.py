"""What a slide holds before any model runs: glass, stain, ink, focus and cores."""
