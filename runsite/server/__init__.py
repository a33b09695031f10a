"""Starting and supervising the server's processes, embedded Postgres and Redis included."""
