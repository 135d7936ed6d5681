"""Requests that schemathesis generates from the OpenAPI, against a real server."""

import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_every_answer_is_as_documented(server):
    schema, seen = schemathesis.openapi.from_url(f"{server.url}/openapi.json"), set()

    def check_all(strategy):
        @settings(max_examples=20, suppress_health_check=list(HealthCheck))
        @given(strategy)
        def check(case):
            case.call_and_validate(checks=CHECKS)
            seen.add(case.path)

        check()

    for operation in schema.get_all_operations():
        for mode in schemathesis.GenerationMode:
            if mode.is_positive or operation.ok().query:
                check_all(operation.ok().as_strategy(generation_mode=mode))
    assert seen == set(schema.raw_schema["paths"])
