"""Readers for the files that laboratories have."""
