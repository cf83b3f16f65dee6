"""Logging in to the console."""

import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dicomnode.ledger import credentials
from dicomnode.ledger.database import record
from dicomnode.web.rendering import TheNode, address, page

router = APIRouter()
_COOKIE = "dicomnode_login"
_IDLE_SECONDS = 3600
_FAILURES_A_MINUTE = 10  # from one address


@dataclass
class Login:
    user: str
    password_salt: bytes | None
    used_at: float = field(default_factory=time.monotonic)
    notice: tuple[str, bool] | None = None

    @property
    def has_lapsed(self) -> bool:
        return time.monotonic() - self.used_at > _IDLE_SECONDS


@dataclass
class Logins:
    by_cookie: dict[str, Login] = field(default_factory=dict)
    failures: deque[tuple[str, float]] = field(default_factory=lambda: deque(maxlen=1000))
    checking: threading.Lock = field(default_factory=threading.Lock)  # a password check takes 32 MB


def _user(request: Request, node: TheNode) -> str:
    login: Login | None = request.app.state.logins.by_cookie.get(request.cookies.get(_COOKIE))
    if not login or login.has_lapsed or login.password_salt != credentials.password_salt(node.ledger, login.user):
        raise HTTPException(401)
    login.used_at, request.state.login = time.monotonic(), login
    return login.user


User = Annotated[str, Depends(_user)]


@router.get("/login")
def login_page(request: Request, node: TheNode) -> Response:
    return page(request, "login", has_users=credentials.has_users(node.ledger))


@router.post("/login")
def log_in(
    request: Request, node: TheNode, user: Annotated[str, Form()] = "", password: Annotated[str, Form()] = ""
) -> Response:
    logins: Logins = request.app.state.logins
    caller = address(request)
    with logins.checking:
        if sum(who == caller and time.monotonic() - at < 60 for who, at in logins.failures) >= _FAILURES_A_MINUTE:
            return page(request, "login", 429, has_users=True, problem="Too many tries. Wait a minute.")
        is_known = credentials.is_password(node.ledger, user, password)
        with node.ledger.write() as session:
            record(
                session, None, user if is_known else "someone", "logged in" if is_known else "failed to log in", caller
            )
        if not is_known:
            logins.failures.append((caller, time.monotonic()))
            has_users = credentials.has_users(node.ledger)
            return page(request, "login", 403, has_users=has_users, problem="Wrong user or password.")
        logins.by_cookie = {cookie: login for cookie, login in logins.by_cookie.copy().items() if not login.has_lapsed}
        logins.by_cookie[cookie := secrets.token_urlsafe(32)] = Login(
            user, credentials.password_salt(node.ledger, user)
        )
    response = RedirectResponse("/", 303)
    response.set_cookie(_COOKIE, cookie, httponly=True, samesite="strict", secure=request.url.scheme == "https")
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    request.app.state.logins.by_cookie.pop(request.cookies.get(_COOKIE), None)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(_COOKIE)
    return response
