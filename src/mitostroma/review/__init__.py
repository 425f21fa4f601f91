"""A reader's work: the steps, the log that holds them, and what stands signed in it."""
