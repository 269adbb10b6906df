"""The page, its decisions and the folder's files, for this machine's browser only."""

import socket
from collections.abc import Callable

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tsdetect.errors import TsdetectError
from tsdetect.review.actions import AnyAction
from tsdetect.review.deciding import ConflictError
from tsdetect.review.exporting import Exporter
from tsdetect.review.session import Session

LOOPBACK = "127.0.0.1"
LONGEST_ACTION = 1 << 24  # bytes: half a million signs at once


def application(session: Session, exporter: Exporter, warn: Callable[[str], None]) -> Starlette:
    def page(request: Request) -> Response:
        return HTMLResponse(session.page().encode(errors="replace"))

    async def picture(request: Request) -> Response:
        jpeg = session.picture(request.path_params["id"])
        # The address holds the picture's checksum, so it can be kept.
        kept = {"Cache-Control": "private, max-age=3600"}
        return Response(jpeg, 200, kept, "image/jpeg") if jpeg else Response(status_code=404)

    async def pictogram(request: Request) -> Response:
        choice = session.choices[request.path_params["place"] :][:1]
        webp = choice[0].picture if choice else None
        return Response(webp, 200 if webp else 404, media_type="image/webp")

    def changes(request: Request, status: int = 200, **more: object) -> Response:
        answer = session.changes(request.path_params["since"]) | {"trouble": exporter.trouble}
        return Response(msgspec.json.encode(answer | more), status, media_type="application/json")

    def answer(request: Request, body: bytes) -> Response:
        try:
            concerned = session.do(msgspec.json.decode(body, type=AnyAction))
        except ConflictError as error:
            return changes(request, 409, refusal=str(error))
        except (TsdetectError, msgspec.DecodeError, UnicodeError) as error:
            return changes(request, 400, refusal=f"Not saved: {error}")
        except OSError as error:
            return changes(request, 507, refusal=f"Not saved: {error.strerror}.")
        return changes(request, concerned=concerned)

    async def act(request: Request) -> Response:
        return await run_in_threadpool(answer, request, await request.body())

    def fail(request: Request, error: Exception) -> Response:
        warn(f"{request.url.path}: {error!r}")
        return PlainTextResponse(str(error), 500)

    return Starlette(
        routes=[
            Route("/", page),
            Route("/api/signs/{id:int}/{checksum:int}.jpg", picture),
            Route("/api/choices/{place:int}.webp", pictogram),
            Route("/api/changes/{since:int}", changes),
            Route("/api/changes/{since:int}", act, methods=["POST"], max_body_size=LONGEST_ACTION),
            Mount("/", StaticFiles(directory=session.folder)),  # It follows no link out.
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, [LOOPBACK, "localhost"], www_redirect=False),
            Middleware(SameOrigin),
        ],
        exception_handlers={Exception: fail},
    )


class SameOrigin:
    """No other site that is open in the browser may decide, read, embed or frame anything."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-cache")
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                headers["X-Content-Type-Options"] = "nosniff"
                headers["X-Frame-Options"] = "DENY"
                if scope["path"] != "/":  # A page in the folder is not one of ours.
                    headers["Content-Security-Policy"] = "sandbox"
            await send(message)

        headers = Headers(scope=scope)
        own = f"http://{headers['host']}"
        is_read = scope["method"] in ("GET", "HEAD")
        if headers.get("origin", own if is_read else None) == own:
            await self._app(scope, receive, guarded)
        else:
            await PlainTextResponse("Only the review page may ask this.", 403)(scope, receive, send)


def server_for(app: Starlette) -> uvicorn.Server:
    """Run it with `sockets=[listen(port)]`."""
    # A paused video keeps its request open, so stopping cannot wait for them all.
    config = uvicorn.Config(
        app,
        log_level="critical",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


def listen(port: int) -> socket.socket:
    return socket.create_server((LOOPBACK, port))
