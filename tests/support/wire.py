"""Requests written by hand on a socket, for what an HTTP client would not send."""

import http.client
import socket

import httpx


def connect(server):
    address = httpx.URL(server.url)
    return socket.create_connection((address.host, address.port), timeout=120)


def head(method, path, **headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def begin_post(server, path, start=b"", **headers):
    """A connection that has sent the headers of a request, and only the `start` of its body."""
    connection = connect(server)
    connection.sendall(head("POST", path, **headers) + start)
    return connection


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return httpx.Response(response.status, headers=response.getheaders(), content=response.read())


def n_bytes_until_closed(connection):
    n_bytes = 0
    try:
        while chunk := connection.recv(1 << 20):
            n_bytes += len(chunk)
    except ConnectionResetError:
        pass
    return n_bytes
