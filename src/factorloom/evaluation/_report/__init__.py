"""Self-contained HTML reports. A report draws figures measured elsewhere, and never trains."""
