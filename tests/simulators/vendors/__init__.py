"""One file for each simulated vendor."""
