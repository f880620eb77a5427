"""The version of this software, which every report, message and audit line carries."""

VERSION = "0.3.0"
