"""A stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repositories = {}  # name: {path: content}
        self.requests = []  # every URL path asked for
        self.served = []  # (path, first byte) of each download
        self.cut = {}  # path: the byte at which it breaks off, refusing to go further
        self.corrupt = set()  # paths served with a wrong byte
        self.ranges = True  # whether Range is honoured


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        hub, url = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(url)
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(/tree/.*|/revision/.*)?", url)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", url)
        files = hub.repositories.get((api or file or [0, ""])[1])
        if files is None:
            self._send(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif api and "/tree/" in url:
            self._send(200, json.dumps([_entry(*item) for item in files.items()]).encode())
        elif api:
            siblings = [{"rfilename": name} for name in files]
            info = {"id": api[1], "sha": "0" * 40, "siblings": siblings}
            self._send(200, json.dumps(info).encode())
        elif file[2] in files:
            self._send_file(file[2], files[file[2]])
        else:
            self._send(404, b"", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def _send_file(self, name, content):
        hub = self.server
        asked = re.match(r"bytes=(\d+)-", self.headers.get("Range", "")) if hub.ranges else None
        first = int(asked[1]) if asked else 0
        if asked and name in hub.cut:
            return self._send(403, b"")
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if asked:
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        if self.command == "GET":
            hub.served.append((name, first))
        if name in hub.corrupt:
            content = content[:100] + bytes([content[100] ^ 1]) + content[101:]
        self._send(206 if asked else 200, content[first:], headers, hub.cut.get(name))

    def _send(self, status, body, headers=None, cut=None):
        self.send_response(status)
        standard = {"Content-Length": len(body), "X-Repo-Commit": "0" * 40}
        for key, value in (standard | (headers or {})).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])


def _entry(path, content):
    digest, size = hashlib.sha256(content).hexdigest(), len(content)
    lfs = {"oid": digest, "size": size, "pointerSize": 130}
    return {"type": "file", "path": path, "size": size, "oid": digest[:40], "lfs": lfs}
