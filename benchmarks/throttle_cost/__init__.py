"""What the gate and the JVM client cost, under a budget that is not reached."""
