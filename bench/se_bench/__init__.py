"""Runs the sides of scripts/bench, and reports what they found."""
