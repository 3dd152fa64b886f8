"""A match-joining API that stays up under overload. Serve `consumers.match.api:api` with uvicorn."""
