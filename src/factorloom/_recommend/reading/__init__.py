"""What the readers of item events and of check-ins have in common."""
