"""Self-contained HTML reports. A report draws figures that were measured elsewhere, and never trains."""
