"""The job of `python -m se_runtime`: examples/histogram, driven from Python."""
