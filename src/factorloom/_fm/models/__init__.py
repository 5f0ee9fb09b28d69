"""The click models, a file each, with their weights and the compiled passes that they share."""
