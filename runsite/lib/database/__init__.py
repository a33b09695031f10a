"""Postgres connections, calling the ORM from coroutines, and cheap polling queries."""
