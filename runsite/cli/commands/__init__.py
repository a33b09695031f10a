"""The subcommands of `runsite`."""
