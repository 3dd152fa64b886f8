"""Guardian's consumer beside other frameworks, and beside the same handler with no Kafka, in one run."""
