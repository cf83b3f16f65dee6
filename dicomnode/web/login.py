"""Logging in to the console, and who may do what in it."""

import re
import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dicomnode.ledger import credentials
from dicomnode.ledger.database import record
from dicomnode.ledger.schema import Role
from dicomnode.service.node import Node
from dicomnode.web.rendering import TheNode, address, is_refresh, page
from dicomnode.web.uploads import Upload

router = APIRouter()
Text = Annotated[str, Form()]
_COOKIE = "dicomnode_login"
_IDLE_SECONDS = 3600
_FAILURES_A_MINUTE = 10  # from one address
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_DROPPED = "Your login had lapsed, so your last action was dropped."


@dataclass
class Login:
    user: str
    role: Role
    password_salt: bytes  # changes with the password or the role, and the login then ends
    used_at: float = field(default_factory=time.monotonic)
    notice: tuple[str, bool | None] | None = None  # good, bad or neither
    viewed: set[int] = field(default_factory=set)  # the studies whose pages may refresh without an audit entry
    last_upload: list[Upload] = field(default_factory=list)

    @property
    def has_lapsed(self) -> bool:
        return time.monotonic() - self.used_at > _IDLE_SECONDS


@dataclass
class Logins:
    by_cookie: dict[str, Login] = field(default_factory=dict)
    failures: deque[tuple[str, float]] = field(default_factory=lambda: deque(maxlen=1000))
    checking: threading.Lock = field(default_factory=threading.Lock)  # a password check takes 32 MB

    def is_locked_out(self, caller: str) -> bool:
        return sum(who == caller and time.monotonic() - at < 60 for who, at in self.failures) >= _FAILURES_A_MINUTE


def _user(request: Request, node: TheNode) -> str:
    login: Login | None = request.app.state.logins.by_cookie.get(request.cookies.get(_COOKIE))
    stored = credentials.password_of(node.ledger, login.user) if login else None
    if not login or not stored or login.has_lapsed or login.password_salt != stored.salt:
        raise HTTPException(401, "Your login has lapsed, so that was not saved. Reload the page to log in again.")
    if not is_refresh(request):
        login.used_at = time.monotonic()
    request.state.login = login
    return login.user


User = Annotated[str, Depends(_user)]  # an admin or a reader


def _admin(request: Request, user: User) -> str:
    if request.state.login.role != "admin":
        raise HTTPException(403, "Only an admin may do this. Your login is a reader's.")
    return user


Admin = Annotated[str, Depends(_admin)]


def ask_to_log_in(request: Request) -> Response:
    """The login leads back to the page that was asked for, or on which the action was."""
    is_action = request.method != "GET"
    wanted = urlsplit(request.headers.get("referer", "/") if is_action else str(request.url))
    back = wanted.path + (f"?{wanted.query}" if wanted.query else "")
    back = "/peers" if back.startswith("/peers/save") else back
    query = ({"next": back} if back != "/" else {}) | ({"dropped": "true"} if is_action else {})
    return RedirectResponse(f"/login?{urlencode(query)}".rstrip("?"), 303)


@router.get("/login")
def login_page(request: Request, node: TheNode, dropped: bool = False) -> Response:
    return _form(request, node, 200, _DROPPED if dropped else None)


@router.post("/login")
def log_in(
    request: Request, node: TheNode, user: Text = "", password: Text = "", next: str = "/", dropped: bool = False
) -> Response:
    logins: Logins = request.app.state.logins
    caller = address(request)
    with logins.checking:
        if logins.is_locked_out(caller):
            return _form(request, node, 429, "Too many tries. Wait a minute.")
        stored = credentials.password_of(node.ledger, user)
        if not credentials.is_password(node.ledger, user, password) or not stored:
            logins.failures.append((caller, time.monotonic()))
            # What is no user's name may be a password that was typed into the wrong field.
            _record(node, user if stored else "an unknown user", "failed to log in", f"from {caller}")
            if logins.is_locked_out(caller):
                _record(node, "node", "locked out", f"{caller} for a minute, after {_FAILURES_A_MINUTE} failed logins")
            return _form(request, node, 403, "Wrong user or password.")
        _record(node, user, "logged in", f"from {caller}")
        logins.by_cookie = {cookie: login for cookie, login in logins.by_cookie.copy().items() if not login.has_lapsed}
        notice = (f"{_DROPPED} Do it again.", False) if dropped else None
        logins.by_cookie[cookie := secrets.token_urlsafe(32)] = Login(user, stored.role, stored.salt, notice=notice)
    home = "/" if stored.role == "admin" else "/studies"
    response = RedirectResponse(next if next != "/" and _OWN_PAGE.fullmatch(next) else home, 303)
    response.set_cookie(_COOKIE, cookie, httponly=True, samesite="strict", secure=request.url.scheme == "https")
    return response


@router.post("/logout")
def log_out(request: Request, node: TheNode) -> Response:
    if login := request.app.state.logins.by_cookie.pop(request.cookies.get(_COOKIE), None):
        _record(node, login.user, "logged out", "")
    response = RedirectResponse("/login", 303)
    response.delete_cookie(_COOKIE)
    return response


def _form(request: Request, node: Node, status: int, problem: str | None) -> Response:
    return page(request, "login", status, has_users=credentials.has_users(node.ledger), problem=problem)


def _record(node: Node, actor: str, action: str, detail: str) -> None:
    with node.ledger.write() as session:
        record(session, None, actor, action, detail)
