"""Protobuf records, with generated classes or a schema registry."""
