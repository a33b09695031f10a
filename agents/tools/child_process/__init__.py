"""Running a tool's CPU-bound work in a child process."""
