"""Errors whose message is shown to the user. `status` is the HTTP status of the response."""


class InvalidRequestError(Exception):
    """The request cannot be fulfilled. The message names the cause and the remedy."""

    status = 400


class ConflictError(InvalidRequestError):
    """The request is valid, but conflicts with the current state."""

    status = 409


class PayloadTooLargeError(InvalidRequestError):
    status = 413


class RateLimitExceededError(InvalidRequestError):
    status = 429


class NotFoundError(InvalidRequestError):
    status = 404


class ServiceUnavailableError(InvalidRequestError):
    """A service that the server depends on has failed. The same request may succeed later."""

    status = 503
