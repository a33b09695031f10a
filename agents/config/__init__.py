"""The schema of `config.yaml`, its validation, and the connection settings of models."""
