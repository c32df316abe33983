"""nginx in front of a server, with the lines that the manual gives."""

import contextlib
import re
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "operation.md"
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        {location}
    }}
}}
"""
CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
    "-subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
)


def documented_location():
    return re.search("```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


@contextlib.contextmanager
def nginx(server, folder, location):
    """Gives the proxy's https address, and a TLS context that trusts it."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not program:
        pytest.fail("install nginx: apt install nginx-light")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    location = location.replace("http://127.0.0.1:8000", server.url)
    (folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, location=location))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.02)
            trust = ssl.create_default_context(cafile=folder / "certificate.pem")
            yield f"https://127.0.0.1:{port}", trust
        finally:
            process.terminate()
