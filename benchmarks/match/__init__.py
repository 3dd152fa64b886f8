"""The match system's measured claims."""
