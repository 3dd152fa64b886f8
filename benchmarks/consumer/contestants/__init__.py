"""One program for each contestant. Each runs in its own environment, and hands its records to the probe."""
