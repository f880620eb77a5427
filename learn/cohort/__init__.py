"""A cohort on its way to the learners: its labels, quality and transform, and a first screen."""
