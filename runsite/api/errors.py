"""The error format of the REST API: `{detail, problems}`."""

from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.views import exception_handler

from runsite.lib.errors import InvalidRequestError, PayloadTooLargeError
from runsite.lib.validation import InvalidDocumentError


class ProblemSerializer(serializers.Serializer):
    message = serializers.CharField()
    field = serializers.CharField(required=False)
    file = serializers.CharField(required=False)
    line = serializers.IntegerField(required=False)


class ErrorSerializer(serializers.Serializer):
    detail = serializers.CharField()
    problems = ProblemSerializer(many=True)


def handle_error(error: Exception, context: dict[str, Any]) -> Response | None:
    """DRF's `EXCEPTION_HANDLER`. Return None for an unexpected error, which Django then handles."""
    if isinstance(error, RequestDataTooBig):
        max_megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20
        error = PayloadTooLargeError(f"A request is at most {max_megabytes} MB, files apart.")
    elif isinstance(error, SuspiciousOperation):
        error = PayloadTooLargeError(str(error))
    elif isinstance(error, Http404):
        error = exceptions.NotFound()

    if isinstance(error, InvalidRequestError):
        problems = [asdict(problem) for problem in error.problems] if isinstance(error, InvalidDocumentError) else []
        return Response({"detail": str(error), "problems": problems}, status=error.status)

    response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.ValidationError):
        problems = [{"field": field, "message": _flatten_detail(detail)} for field, detail in response.data.items()]
        response.data = {"detail": _flatten_detail(response.data), "problems": problems}
    else:
        response.data["problems"] = []
    return response


def _flatten_detail(detail: object) -> str:
    """Join the nested messages of a `ValidationError` into one string."""
    if isinstance(detail, dict):
        return " ".join(f"{key}: {_flatten_detail(value)}" for key, value in detail.items())
    if isinstance(detail, list):
        return " ".join(_flatten_detail(item) for item in detail)
    return str(detail)


@csrf_exempt
@login_not_required
def handle_unknown_path(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such call. Paths end with a slash.", "problems": []}, status=404)
