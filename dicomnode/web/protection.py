"""What every request must pass, and what every answer carries."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LARGEST_FORM_BYTES = 64 * 1024
_STREAMED_PATHS = ("/upload", "/api/upload", "/dicom-web/")  # read only after the caller is known
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Protection:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (_refusal(scope) or self.app)(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> PlainTextResponse | None:
    if scope.get("method") in ("GET", "HEAD"):
        return None
    headers = Headers(scope=scope)
    # Browsers name where a request comes from, and pages cannot forge that. Other clients have no cookie to misuse.
    if site := headers.get("sec-fetch-site"):
        is_foreign = site not in ("same-origin", "none")
    else:
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
    if is_foreign:
        return PlainTextResponse("Requests from other sites are refused.", 403)
    is_large = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _LARGEST_FORM_BYTES
    if is_large and not scope["path"].startswith(_STREAMED_PATHS):
        return PlainTextResponse(f"The request must state its length, of {_LARGEST_FORM_BYTES} bytes at most.", 413)
    return None
