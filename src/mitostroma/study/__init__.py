"""A cohort as a whole: its check before the run, and its flow, distributions and agreement afterwards."""
