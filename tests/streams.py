"""A camera on loopback that serves Motion JPEG over HTTP, and misbehaves to a script."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
from fakes import scene


@contextmanager
def serve(*connections):
    """Yield `host:port`. Each connection is handled by the next function; later ones get 503."""
    script, closing = list(connections), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                (script.pop(0) if script else refuse(503))(self, closing)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            closing.set()
            server.shutdown()


def refuse(status):
    return lambda request, closing: request.send_error(status)


def pictures(count, box=None, then_stall=False):
    jpeg = cv2.imencode(".jpg", scene(box))[1].tobytes()
    part = b"--edge\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
    kind = "multipart/x-mixed-replace;boundary=edge"
    return chunks([part + jpeg + b"\r\n"] * count, kind, then_stall=then_stall)


def chunks(pieces, kind, pause=1 / 50, then_stall=False, sized=False):
    def connection(request, closing):
        request.send_response(200)
        request.send_header("Content-Type", kind)
        if sized:
            request.send_header("Content-Length", sum(map(len, pieces)))
        request.end_headers()
        for piece in pieces:
            request.wfile.write(piece)
            if closing.wait(pause):
                return
        if then_stall:
            closing.wait()

    return connection
