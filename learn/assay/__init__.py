"""From a model to an assay: panels of few genes, and bridging to another platform."""
