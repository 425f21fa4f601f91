"""A cohort as a whole: its flow, its distributions, and the agreement of its readers."""
