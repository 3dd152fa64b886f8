"""JSON records that are checked against a JSON Schema, fixed or from a schema registry."""
