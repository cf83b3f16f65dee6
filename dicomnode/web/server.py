"""The web application, and the thread that serves it."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from dicomnode.errors import UserError
from dicomnode.network.transport import listening_socket
from dicomnode.service.node import Node
from dicomnode.web import api, exam_pages, login, monitoring, peer_pages, stow, study_pages, upload_page, viewer
from dicomnode.web.protection import Protection
from dicomnode.web.rendering import page


def create_app(node: Node) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.node, app.state.logins = node, login.Logins()
    app.add_middleware(Protection)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for module in (login, monitoring, viewer, study_pages, exam_pages, upload_page, peer_pages, api, stow):
        app.include_router(module.router)
    for kind in (UserError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


@contextmanager
def serving(node: Node) -> Iterator[str]:
    """Yields the console's address."""
    web = node.config.web
    config = uvicorn.Config(
        create_app(node),
        ssl_certfile=web.certificate,
        ssl_keyfile=web.private_key,
        log_config=None,
        access_log=False,  # a search's address holds a patient's name
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise UserError(f"[web] needs a PEM certificate and its unencrypted key: {error}") from error
    server = uvicorn.Server(config)
    listening = listening_socket(web.host, web.port)
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
    thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
    thread.start()
    try:
        yield f"{'https' if web.certificate else 'http'}://{web.host}:{web.port}"
    finally:
        server.should_exit = True
        thread.join(2)


def _explain(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    if request.url.path.startswith(("/api/", "/dicom-web/")) or request.headers.get("accept") == "application/json":
        return JSONResponse({"error": message}, status, headers)
    if status == 401:
        return login.ask_to_log_in(request)
    return page(request, "error", status, message=message)
