"""Reading the tables in users' files and querying them. Runs in a child process, without Django."""
