"""Guardian's consumer beside bare client loops and other Python frameworks, on one broker in one run."""
