"""Signals by which features and other apps take part in a run's life cycle. The sender is always the `Run` class.

Each is sent with `run`, inside the transaction that it concerns, so an exception in a receiver rolls that back.
"""

from django.dispatch import Signal

# The run has ended. Receivers may change it, because it is saved afterwards.
run_ended = Signal()
# The run is about to be continued. A receiver raises to refuse.
run_continuing = Signal()
# The run is about to be deleted by itself, and not together with its conversation.
run_deleting = Signal()
# The run's steps, files and text are about to be removed, for any reason.
run_erasing = Signal()
# The search indexer has read all of the run's events so far.
run_indexed = Signal()
# Users must decide the approval or question in `interrupt`.
decision_required = Signal()

# These two are queries: the sender uses the receivers' return values.

# Return a line for each kind of copy that remains after `run` is deleted.
copies_requested = Signal()
# Sent without `run`. Return the `StoredMessage` objects of `conversation_id` from `first_id` to `last_id`, in id order.
messages_requested = Signal()
