"""The pages that the server itself makes: /docs and the sign-in form."""

import os

from browser import browsing, expect, needs_chromium
from support import running_server

pytestmark = needs_chromium


def test_try_it_out_works_with_its_own_defaults(server, tmp_path, jpeg):
    (tmp_path / "face.jpg").write_bytes(jpeg)
    with browsing(f"{server.url}/docs") as page:
        page.locator('[data-path="/v1/pose"]').click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("input[type=file]").set_input_files(tmp_path / "face.jpg")
        with page.expect_response(lambda response: "/v1/pose" in response.url) as answer:
            page.get_by_role("button", name="Execute").click()
        assert len(answer.value.json()["faces"]) == 1


def test_signing_in_to_two_servers_in_one_browser(estimator):
    with (
        running_server("--token", "a+b&c#d") as first,
        running_server(env=os.environ | {"FIRSTPOSE_TOKEN": "second one"}) as second,
        browsing(first.link) as opener,
        opener.context.browser.new_context() as context,  # which may visit both servers
    ):
        page = context.new_page()
        assert page.goto(first.link).status == 200
        assert second.link == f"{second.url}/"
        page.goto(f"{second.link}?name=desk")
        for token, problem in ("wrong", "needs its token"), ("second one", "not this server's token"):
            expect(page.get_by_role("alert")).to_contain_text(problem)
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in").click()
        assert "name=desk" in page.url
        assert [page.goto(f"{server.url}/v1/server").status for server in (first, second)] == [200, 200]
