"""Rules, reasons, warnings and metrics in words."""
