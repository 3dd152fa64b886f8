"""Avro records, with a fixed schema or a schema registry."""
