import asyncio

import pytest


@pytest.mark.parametrize("route", ["/", "/config", "/api/v1/jobs"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "other.invalid"}, 403),
        ({"Host": "127.0.0.1.other.invalid"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8001"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"X-Forwarded-For": "127.0.0.1"}, 403),
    ],
)
def test_only_this_machines_own_pages_and_scripts_get_in(server, route, headers, status):
    assert server.api.get(server.url + route, headers=headers).status_code == status


@pytest.mark.parametrize("route", ["file=", "file/", "proxy="])
def test_gradio_fetches_no_urls(server, route):
    response = server.api.get(f"{server.url}/gradio_api/{route}{server.url}/config")
    assert (response.status_code, response.json()["message"]) == (403, "Acclimate does not fetch URLs.")


def test_a_url_in_place_of_a_pages_file_is_not_fetched(server):
    from acclimate.app.server import gradio

    field, url = gradio.File(), f"{server.url}/config"
    with pytest.raises(gradio.Error, match="does not fetch URLs"):
        field.move_resource_to_block_cache(url)
    with pytest.raises(gradio.Error, match="does not fetch URLs"):
        asyncio.run(field.async_move_resource_to_block_cache(url))


def test_there_is_no_telemetry_and_no_viewer_from_a_cdn(server):
    assert server.get(f"{server.url}/config")["analytics_enabled"] is False
    assert "/api/v1/jobs/{job_id}/files/{name}" in server.get("/openapi.json")["paths"]
    for viewer in ("/docs", "/redoc"):
        assert "jsdelivr" not in server.api.get(server.url + viewer).text
