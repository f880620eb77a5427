"""Pages and documents for clinicians and reviewers."""
