"""Whose a sample is. No message made here quotes an identity, since it may be logged."""
