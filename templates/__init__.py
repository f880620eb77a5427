"""Jinja2 pages and their style sheets."""
