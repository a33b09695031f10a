"""The messages that a loop sends to its model, and their serialization as references to earlier steps."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import orjson

from agents.llm.messages import Media, Message, ModelReply, TextMessage, ToolCall, ToolResult
from runsite.lib.json_values import Json

# An upper bound on the tokens that a provider's framing adds to one message.
MESSAGE_OVERHEAD_TOKENS = 24
MIN_CLIPPED_RESULT_LENGTH = 200

# An item of a model step's `messages`: inline text, the number of a step, or a range of a conversation's message ids.
type MessageReference = dict[str, Json]


@dataclass(slots=True, kw_only=True)
class StoredMessage(TextMessage):
    """A message of a conversation, which the record refers to by id.

    `previous_id` is the message that precedes it in the conversation's id order, on any branch.
    """

    conversation: str
    id: int
    previous_id: int


def estimate_max_message_tokens(message: Message) -> int:
    """Return an upper bound on the message's tokens, given that no token is shorter than a byte."""
    match message:
        case TextMessage():
            content_tokens = len(message.text.encode()) + sum(file.tokens for file in message.media)
        case ModelReply():
            content_tokens = len(orjson.dumps(message.parts))
        case ToolResult():
            content_tokens = len(message.model_text.encode()) + sum(file.tokens for file in message.model_media)
            content_tokens += len(message.call.id) + len(message.call.name)
    return content_tokens + MESSAGE_OVERHEAD_TOKENS


def _estimate_total_tokens(messages: Iterable[Message]) -> int:
    return sum(map(estimate_max_message_tokens, messages))


class Transcript:
    """A stage's messages, with an upper bound on their tokens and the count that steps have already recorded."""

    def __init__(self, history: Iterable[Message], goal: TextMessage) -> None:
        self._goal = goal
        self.messages: list[Message] = [*history, self._goal]
        self.has_results = False
        self.shorten_count = 0
        self._reset_counters()

    def _reset_counters(self) -> None:
        """Discard what was measured and recorded, because the next request does not extend the previous one."""
        self._measured_tokens: int | None = None
        self._unmeasured_tokens = _estimate_total_tokens(self.messages)
        self._previous_step: int | None = None
        self._recorded_count = 0

    def add(self, *messages: Message) -> None:
        self.messages += messages
        self._unmeasured_tokens += _estimate_total_tokens(messages)
        self.has_results = self.has_results or any(isinstance(message, ToolResult) for message in messages)

    def set_measured_tokens(self, tokens: int) -> None:
        """Use the provider's count for all messages so far, which is a far tighter bound than their bytes."""
        self._measured_tokens = tokens
        self._unmeasured_tokens = 0

    @property
    def is_measured(self) -> bool:
        return self._measured_tokens is not None

    def estimate_max_tokens(self, prompt_tokens: int) -> int:
        """`prompt_tokens` bounds the instructions and tool schemas, which a provider's count already includes."""
        base_tokens = prompt_tokens if self._measured_tokens is None else self._measured_tokens
        return base_tokens + self._unmeasured_tokens

    def serialize_step_input(self) -> dict[str, Json]:
        """Return a model step's input: the step whose request this one extends, and the messages added since."""
        new_messages = serialize_messages(self.messages[self._recorded_count :])
        if self._previous_step is not None:
            return {"extends": self._previous_step, "messages": new_messages}
        if self.shorten_count:
            return {"shortened": self.shorten_count, "messages": new_messages}
        return {"messages": new_messages}

    def mark_recorded(self, step: int) -> None:
        self._previous_step = step
        self._recorded_count = len(self.messages)

    def shorten(self) -> bool:
        """Try to halve the token count, and return whether it fell at all.

        In this order, it clips the results before the last reply, drops the oldest exchanges, and clips all results.
        """
        original_tokens = _estimate_total_tokens(self.messages)
        excess_tokens = original_tokens // 2
        last_reply_index = max(_find_reply_indexes(self.messages), default=0)
        excess_tokens = self._clip_results(last_reply_index, excess_tokens, lambda text: MIN_CLIPPED_RESULT_LENGTH)
        excess_tokens = self._drop_oldest_exchanges(excess_tokens)
        self._clip_results(
            len(self.messages), excess_tokens, lambda text: max(len(text) // 3, MIN_CLIPPED_RESULT_LENGTH)
        )
        self.shorten_count += 1
        self._reset_counters()
        return self._unmeasured_tokens < original_tokens

    def _clip_results(self, end_index: int, excess_tokens: int, get_clip_length: Callable[[str], int]) -> int:
        """Clip the results before `end_index`, oldest first, and return the remaining `excess_tokens`."""
        for index in range(end_index):
            result = self.messages[index]
            if excess_tokens > 0 and isinstance(result, ToolResult):
                clipped = replace(result, clip=get_clip_length(result.model_text))
                saved_tokens = estimate_max_message_tokens(result) - estimate_max_message_tokens(clipped)
                if saved_tokens > 0:
                    self.messages[index] = clipped
                    excess_tokens -= saved_tokens
        return excess_tokens

    def _drop_oldest_exchanges(self, excess_tokens: int) -> int:
        """Drop whole exchanges, so that a call never loses its result. The goal and the last exchange stay."""
        goal_index = next(index for index, message in enumerate(self.messages) if message is self._goal)
        history = self.messages[:goal_index]
        turns = self.messages[goal_index + 1 :]
        question_indexes = [
            index
            for index, message in enumerate(history)
            if isinstance(message, TextMessage) and message.role == "user"
        ]
        history, excess_tokens = _drop_prefix(history, [*question_indexes, len(history)], excess_tokens)
        turns, excess_tokens = _drop_prefix(turns, _find_reply_indexes(turns), excess_tokens)
        self.messages = [*history, self._goal, *turns]
        return excess_tokens


def _find_reply_indexes(messages: Sequence[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if isinstance(message, ModelReply)]


def _drop_prefix(messages: list[Message], boundaries: list[int], excess_tokens: int) -> tuple[list[Message], int]:
    """Drop messages up to the first of `boundaries` that saves `excess_tokens`, or else up to the last.

    Return the remaining messages and the remaining excess.
    """
    start = 0
    for boundary in boundaries:
        if excess_tokens <= 0:
            break
        excess_tokens -= _estimate_total_tokens(messages[start:boundary])
        start = boundary
    return messages[start:], excess_tokens


def serialize_messages(messages: Iterable[Message]) -> list[Json]:
    """Return one `MessageReference` for each range of consecutive stored messages, and for each other message."""
    references: list[MessageReference] = []
    for message in messages:
        if not isinstance(message, StoredMessage):
            references.append(_serialize_message(message))
        elif references and "range" in references[-1] and references[-1]["range"][1] == message.previous_id:
            references[-1]["range"][1] = message.id
            references[-1]["count"] += 1
        else:
            references.append({"conversation": message.conversation, "range": [message.id, message.id], "count": 1})
    return references


def _serialize_message(message: Message) -> MessageReference:
    """A reply or result that users' code constructed has no step to refer to, so it is stored inline."""
    if isinstance(message, TextMessage):
        return {"role": message.role, "text": message.text, **_serialize_media(message.media)}
    reference: MessageReference = {"step": message.step}
    if isinstance(message, ModelReply):
        if not message.step:
            reference["output"] = message.to_json()
        return reference
    if not message.step:
        reference["output"] = {"result": message.text}
    if message.clip is None:
        reference.update(_serialize_media(message.media))
    else:
        reference["clip"] = message.clip
    return reference


def _serialize_media(media: Sequence[Media]) -> dict[str, Json]:
    items = [{name: getattr(file, name) for name in file.__slots__ if name != "content"} for file in media]
    return {"media": items} if items else {}


def _deserialize_media(reference: MessageReference) -> tuple[Media, ...]:
    return tuple(Media(**item) for item in reference.get("media", ()))


def rebuild_request(
    step: int,
    inputs: Mapping[int, Json],
    outputs: Mapping[int, Json],
    resolve_reference: Callable[[Json], Iterable[TextMessage]],
    copied: Sequence[Message] = (),
) -> tuple[Json, list[Message]]:
    """Return the stored `setup` and the messages that the model step number `step` sent.

    `inputs` and `outputs` are those of the run's steps, by number. `resolve_reference` loads a range of a
    conversation's messages. A negative step number is an index into `copied`, the context copied from another run.
    """
    input_chain = [inputs[step]]
    while "extends" in input_chain[-1]:
        input_chain.append(inputs[input_chain[-1]["extends"]])
    references = [reference for step_input in reversed(input_chain) for reference in step_input["messages"]]
    messages: list[Message] = []
    unanswered_calls: Iterator[ToolCall] = iter(())
    for reference in references:
        if "range" in reference:
            messages += resolve_reference(reference)
        elif "step" not in reference:
            messages.append(TextMessage(reference["role"], reference["text"], _deserialize_media(reference)))
        elif reference["step"] < 0:
            message = copied[~reference["step"]]
            if isinstance(message, ToolResult):
                message = replace(message, clip=reference.get("clip"))
            messages.append(message)
        else:
            output = reference.get("output") or outputs[reference["step"]]
            if "parts" in output:
                reply = ModelReply.from_json(output, reference["step"])
                unanswered_calls = iter(reply.calls)
                messages.append(reply)
            else:
                result = ToolResult.from_json(next(unanswered_calls), output, reference["step"])
                messages.append(replace(result, clip=reference.get("clip"), media=_deserialize_media(reference)))
    setup = next(step_input["setup"] for step_input in input_chain if "setup" in step_input)
    return setup, messages
