"""The whole loop in one command. `run` starts the real parts, `story` reads them, and the rest shows that."""
