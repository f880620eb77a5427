"""Moving a model to another laboratory or platform, from a few samples that were measured there."""
