"""HTTP clients light enough not to be what is measured."""

import http.client
import json
import selectors
import socket
import time
from urllib.parse import urlsplit


class Wire:
    """One keep-alive connection."""

    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)

    def send(self, method, path, body=None, content_type="application/json"):
        try:
            self.connection.request(method, path, body, {"Content-Type": content_type})
            response = self.connection.getresponse()
        except ConnectionError:  # The server closes a connection that has been idle.
            self.connection.close()
            self.connection.request(method, path, body, {"Content-Type": content_type})
            response = self.connection.getresponse()
        answer = response.read()
        assert response.status in (200, 201, 204), answer[:500]
        return answer

    def get(self, path):
        return json.loads(self.send("GET", path))

    def upload(self, npz, to=None):
        path = f"/datasets/{to}/batches" if to else "/datasets"
        return json.loads(self.send("POST", path, npz, "application/x-npz"))["id"]

    def fit(self, dataset, **options):
        body = json.dumps({"dataset_id": dataset, **options}).encode()
        return json.loads(self.send("POST", "/fit?wait=600", body))["id"]


def load(url, path, connections, seconds, stop=None):
    """GET `path` in a closed loop on each connection; returns every answer's latency."""
    address, selector, latencies = urlsplit(url), selectors.DefaultSelector(), []
    request = f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode()
    for _ in range(connections):
        link = socket.create_connection((address.hostname, address.port))
        selector.register(link, selectors.EVENT_READ, [time.perf_counter(), b""])
        link.sendall(request)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end and not (stop and stop()):
        for key, _ in selector.select(1):
            key.data[1] += key.fileobj.recv(65536)
            if key.data[1].endswith(b"}"):
                assert key.data[1].startswith(b"HTTP/1.1 200")
                latencies.append(time.perf_counter() - key.data[0])
                key.data[:] = time.perf_counter(), b""
                key.fileobj.sendall(request)
    for key in list(selector.get_map().values()):
        key.fileobj.close()
    return latencies
