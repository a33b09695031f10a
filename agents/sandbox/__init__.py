"""Hosts: the child processes that run users' code, and their sandbox. `runsite.sdk` is the process's side."""
