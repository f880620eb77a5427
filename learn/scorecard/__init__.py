"""From a cohort to a rule file: markers, points, calibration and the limits of the checks."""
