"""Models that read no more than a given number of genes, and what a laboratory orders for one."""
