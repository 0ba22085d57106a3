"""The store: runs as rows in SQLite or PostgreSQL, with a registry and an audit trail."""
