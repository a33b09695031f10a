"""Replace the history that each turn copied with references to its conversation's messages."""

from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from typing import Any

from django.db import migrations

NO_ANSWER = "(This turn ended without an answer.)"
DELETED_ID = 0


class MessageIndex:
    """One conversation's messages, by role and text."""

    def __init__(self, apps: Any, conversation: Any) -> None:
        self.conversation = str(conversation)
        rows = apps.get_model("chat.Message").objects.filter(conversation=conversation).order_by("pk")
        self.messages = {message.pk: message for message in rows}
        self.previous_ids = {pk: previous for previous, pk in pairwise([None, *self.messages])}
        self.by_content = defaultdict(list)
        for message in self.messages.values():
            self.by_content[message.role, NO_ANSWER if message.is_reason else message.text].append(message)
        heads = apps.get_model("chat.Conversation").objects.filter(pk=conversation).values_list("head", flat=True)
        self.head_id = heads.first()

    def match_history(self, run_id: int, history: list[Any]) -> list[int]:
        """Each entry's message id. Of messages with equal text, those on the run's own branch are preferred."""
        question = next((m for m in self.messages.values() if m.run_id == run_id and m.role == "user"), None)
        pk, earlier_runs = question.parent_id if question else self.head_id, set()
        while pk:
            earlier_runs.add(self.messages[pk].run_id)
            pk = self.messages[pk].parent_id
        ids, used = [], set()
        for entry in reversed(history):
            candidates = self.by_content.get((entry["role"], entry["text"]), ())
            unused = (m for m in candidates if m.pk not in used and m.run_id != run_id)
            best = max(unused, key=lambda m: (m.run_id in earlier_runs, m.pk), default=None)
            ids.append(best.pk if best else DELETED_ID)
            used.add(ids[-1])
        return ids[::-1]

    def append_reference(self, pointers: list[Any], pk: int) -> None:
        last_id = pointers[-1]["range"][1] if pointers and "range" in pointers[-1] else None
        if last_id is not None and last_id == self.previous_ids.get(pk, DELETED_ID):
            pointers[-1]["range"][1] = pk
            pointers[-1]["count"] += 1
        else:
            pointers.append({"conversation": self.conversation, "range": [pk, pk], "count": 1})


def convert_pointers(pointers: list[Any], matches: list[tuple[Any, int]], index: MessageIndex) -> list[Any]:
    """`matches` pairs each entry of the run's history with its message id. Each pair is used once, in order."""
    remaining = defaultdict(list)
    for entry, pk in reversed(matches):
        remaining[entry["role"], entry["text"]].append(pk)
    converted: list[Any] = []
    for pointer in pointers:
        if pointer.keys() == {"role", "text"} and (ids := remaining[pointer["role"], pointer["text"]]):
            index.append_reference(converted, ids.pop())
        else:
            converted.append(pointer)
    return converted


def convert_histories(apps: Any, schema_editor: Any) -> None:
    load_index = lru_cache(maxsize=1)(lambda conversation: MessageIndex(apps, conversation))
    roots = apps.get_model("runs.Stage").objects.filter(path="").select_related("run").order_by("run__conversation")
    for root in roots.iterator(chunk_size=50):
        if not (history := root.input.get("history")):
            continue
        run = origin = root.run
        while origin.source_id:
            origin = origin.source
        index = load_index(origin.conversation or run.conversation)
        matches = list(zip(history, index.match_history(origin.pk, history), strict=True))
        if origin != run and not origin.conversation:
            # A fork or copy whose origin is gone: an unmatched entry may not be a deleted message, so it is kept.
            matches = [(entry, pk) for entry, pk in matches if pk != DELETED_ID]
        pointers = convert_pointers(history, matches, index)
        root.input["history"] = [pointer for pointer in pointers if pointer.get("range") != [DELETED_ID, DELETED_ID]]
        root.save(update_fields=["input"])
        for step in run.steps.exclude(kind="tool").only("run", "input").iterator(chunk_size=50):
            if step.input and "extends" not in step.input:
                step.input["messages"] = convert_pointers(step.input["messages"], matches, index)
                step.save(update_fields=["input"])


class Migration(migrations.Migration):
    dependencies = [("chat", "0006_teams"), ("runs", "0008_speed")]
    operations = [migrations.RunPython(convert_histories)]
