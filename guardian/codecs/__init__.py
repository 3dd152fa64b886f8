"""Decoders and encoders for keys and values."""
