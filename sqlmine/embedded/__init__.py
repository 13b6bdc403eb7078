"""A private PostgreSQL server for users who have no database."""
