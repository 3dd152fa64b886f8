"""A match system that survives its own launch. Serve `consumers.match.api:api` with uvicorn."""
