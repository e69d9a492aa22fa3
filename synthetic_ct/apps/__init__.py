"""The command line, and what is not a bundle workflow."""
