"""The exact request that a model step sent, rebuilt from the recorded steps."""

from dataclasses import asdict

from agents.config.endpoint import Endpoint
from agents.llm.client import ModelRequestOptions
from agents.llm.providers import HTTP_PROVIDERS, run_on_new_loop
from agents.runtime import transcript
from runs.models import Step
from runs.services import copying, files, history
from runsite.lib.json_values import Json, sanitize_json


def rebuild_model_request(step: Step) -> Json:
    if step.position is None and step.kind == Step.Kind.MODEL:
        return {"note": "This call did not go through Runsite. Only its usage was reported."}
    rows = list(step.run.steps.filter(number__lte=step.number).values_list("number", "input", "output"))
    inputs = {number: step_input for number, step_input, _ in rows}
    outputs = {number: step_output for number, _, step_output in rows}
    copied_messages = copying.load_copied_messages(step.stage)
    recorded, messages = transcript.rebuild_request(
        step.number, inputs, outputs, history.resolve_reference, copied_messages
    )
    files.load_media_content(messages)
    endpoint = Endpoint(**{"request_version": 1, **recorded["endpoint"]})
    options = ModelRequestOptions(
        **{key: value for key, value in recorded.items() if key not in ("endpoint", "prices")}
    )
    if endpoint.provider not in HTTP_PROVIDERS:
        return {**asdict(options), "messages": sanitize_json([asdict(message) for message in messages])}
    # Imported here, because the provider libraries are slow to import and web processes seldom need them.
    from agents.llm.http_client import build_request_body

    return run_on_new_loop(build_request_body(endpoint, options, messages))
