"""The endpoints for a run's event log. `runs.api.long_polling` implements their `wait` parameter."""

from dataclasses import replace

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from runs.api.long_polling import WAIT_HEADER, WaitRequest
from runs.api.lookups import RunKey, resolve_run
from runs.api.serializers import RunSerializer
from runs.permissions import Permission
from runs.presenters import event_log
from runsite.api.fields import NullableTextField
from runsite.api.pagination import PageQuerySerializer, build_next_link
from runsite.api.viewsets import BaseViewSet
from runsite.lib.errors import NotFoundError

MAX_WAIT_SECONDS = 300


class EventFilterSerializer(PageQuerySerializer):
    wait = serializers.FloatField(min_value=0, max_value=MAX_WAIT_SECONDS, default=0, help_text="In seconds.")
    last = serializers.BooleanField(default=False, help_text="Return the newest `limit` events, not the oldest.")
    agent = serializers.CharField(default="")
    stage = serializers.CharField(default="")


class EventSerializer(serializers.Serializer):
    seq = serializers.IntegerField()
    at = serializers.DateTimeField()
    kind = serializers.CharField()
    text = serializers.CharField()
    stage = NullableTextField()
    closed = serializers.IntegerField(allow_null=True, help_text="The number of the step that ended.")
    opened = serializers.IntegerField(allow_null=True, help_text="The number of the step that started.")


class EventListSerializer(serializers.Serializer):
    results = EventSerializer(many=True)
    next = serializers.URLField(allow_null=True)
    cursor = serializers.IntegerField(help_text="Send it as `after` to get only newer events.")
    run = RunSerializer(help_text="The run as it was when the events were read.")


class EventViewSet(BaseViewSet):
    @extend_schema(parameters=[EventFilterSerializer], responses=EventListSerializer)
    def list_events(self, request: Request, pk: RunKey) -> Response:
        """List a run's events, oldest first, one line each. `wait` blocks until there is one or the run ends."""
        query = self.validate_query(EventFilterSerializer)
        run = resolve_run(self.user, pk)
        after = query.get("after", 0)
        limit = query["limit"]
        queryset = event_log.filter_events(run, agent=query["agent"], stage=query["stage"]).filter(seq__gt=after)
        if query["last"]:
            events = list(queryset.order_by("-seq")[:limit])[::-1]
        else:
            events = list(queryset.order_by("seq")[: limit + 1])
        has_more = len(events) > limit
        events = events[:limit]
        cursor = events[-1].seq if has_more else max(run.seq, after)
        page = {
            "results": event_log.describe_events(run, events),
            "next": build_next_link(request, cursor) if has_more else None,
            "cursor": cursor,
            "run": run,
        }
        response = self.build_response(EventListSerializer, page)
        if query["wait"] > 0 and run.active and not events:
            response[WAIT_HEADER] = WaitRequest(run.pk, run.seq, query["wait"]).to_header()
        return response

    @extend_schema(responses=EventSerializer)
    def get_event(self, request: Request, pk: RunKey, seq: int) -> Response:
        """Get an event with its full content as `text`, with credentials masked. For the run's owner and admins."""
        run = resolve_run(self.user, pk, Permission.FULL_STEPS)
        event = run.events.filter(seq=seq).first()
        if event is None:
            raise NotFoundError(f"The run has no event @e{seq}. Its last is @e{run.seq}.")
        line = event_log.describe_events(run, [event])[0]
        return self.build_response(EventSerializer, replace(line, text=event_log.format_full_event(run, event)))
