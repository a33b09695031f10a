"""Adapters that run other frameworks' agents as Runsite agents. Each imports its framework only when called."""
