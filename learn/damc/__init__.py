"""Gantulga, Seo et al.: DAMC-MC, divide-and-merge classification."""
